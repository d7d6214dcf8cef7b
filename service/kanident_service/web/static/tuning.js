// PI and PID settings for one path, with the margins and responses of the loop.

import { jobPath, json } from "./api.js";
import { chart } from "./chart.js";
import { facts, field, h, hint, loader, notices, select, table } from "./dom.js";
import { number, pathName, quantity } from "./format.js";
import { isAbsent } from "./model.js";

const RULES = [
  ["simc", "SIMC"],
  ["imc", "IMC (lambda)"],
  ["amigo", "AMIGO"],
];
const CONTROLLERS = [
  ["pi", "PI"],
  ["pid", "PID"],
];

export function tuningPanel(job, model) {
  if (!model.transfer_function) return hint("A free response has no input for a controller to move.");
  if (isAbsent(model)) return hint(`${pathName(model)}: there is no path to close a loop around.`);
  const answer = h("div");
  const show = loader(answer);
  const numeric = (name, placeholder) => h("input", { name, type: "number", step: "any", placeholder });
  const [rule, controller] = [select({ name: "rule" }, RULES), select({ name: "controller" }, CONTROLLERS)];
  const [speed, filter] = [numeric("closed_loop_time"), numeric("filter_time", "none")];
  const level = numeric("set_point", "use the linear model");

  function update() {
    speed.disabled = rule.value === "amigo";
    speed.placeholder = speed.disabled ? "fixed by the rule" : "the rule's choice";
    filter.disabled = controller.value === "pi";
    const given = [rule, controller, speed, filter, level].filter((control) => control.value && !control.disabled);
    const query = [...given.map(({ name, value }) => [name, value]), ["input", model.input], ["output", model.output]];
    show(async (signal) => settings(await json(jobPath(job.id, "tuning"), { query, signal }), job.result));
  }

  update();
  const controls = [
    field("Rule", rule),
    field("Controller", controller),
    field("Closed-loop time (s)", speed),
    field("Derivative filter (s)", filter),
    job.result.equation && field("Set point, to tune for the equation", level),
  ];
  return [
    job.result.models.length > 1 && hint(pathName(model)),
    h("div.fields", { onchange: update }, controls),
    answer,
  ];
}

function settings(tuning, result) {
  const { parallel, series } = tuning;
  const derivative = tuning.controller === "pid";
  const setting = (name, value, unit) => [`${name} = `, h("strong", {}, quantity(value, unit))];
  const timed = ({ kp, ti, td }) => [setting("Kp", kp), setting("Ti", ti, "s"), derivative && setting("Td", td, "s")];
  const gains = ({ kp, ki, kd }) => [setting("Kp", kp), setting("Ki", ki, "/s"), derivative && setting("Kd", kd, "s")];
  const forms = [
    ["Ideal", derivative ? "Kp (1 + 1/(Ti s) + Td s)" : "Kp (1 + 1/(Ti s))", ...timed(tuning)],
    ["Parallel", derivative ? "Kp + Ki/s + Kd s" : "Kp + Ki/s", ...gains(parallel)],
    derivative && series && ["Series", "Kp (1 + 1/(Ti s)) (1 + Td s)", ...timed(series)],
  ];
  // The result's own notices stand at the top of the page.
  const isNew = ({ message }) => !result.notices.some((notice) => notice.message === message);
  const unlimited = (value, unit) => (value == null ? "unlimited" : number(value, 3) + unit);
  return [
    notices(tuning.notices.filter(isNew)),
    table(
      ["Form", "Acting on set point − output", "Proportional", "Integral", derivative && "Derivative"],
      forms.filter(Boolean),
    ),
    facts([
      ["Closed-loop time", tuning.closed_loop_time && quantity(tuning.closed_loop_time, "s", 3)],
      ["Gain margin", unlimited(tuning.gain_margin, "")],
      ["Phase margin", unlimited(tuning.phase_margin, "°")],
      ["Delay margin", unlimited(tuning.delay_margin, " s")],
      ["Peak sensitivity Ms", number(tuning.ms, 3)],
      tuning.ms_worst && ["Ms on the worst model that the record allows", number(tuning.ms_worst, 3)],
      ["Overshoot", `${tuning.overshoot_percent.toFixed(1)} %`],
      ["Settling time", quantity(tuning.settling_time, "s", 3)],
    ]),
    h(
      "div.pair",
      {},
      Object.values(tuning.plots).map((spec) => chart(spec)),
    ),
  ];
}
