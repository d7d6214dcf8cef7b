"""What a notice says: what was seen, and what to do about it."""

from collections.abc import Iterable
from typing import NamedTuple

from kanident.schema.result import Verdict

MESSAGES = {
    "no_response": "The output does not follow this input: little or none of its movement comes from it. "
    "Check input_column, output_column and the time of the step, or test with a larger step.",
    "nonlinear": "The plant looks nonlinear: its response depends on the level or direction of the input. "
    "Test over a smaller range.{hint}",
    "misfit": "The model misses part of the response ({share:.0%} of its spread), and not by noise. Look at the "
    "residual plot for a disturbance or an unlogged move, and leave it out with start, end or exclude.{hint}",
    "noisy": "Noise leaves the response uncertain by about {share:.0%}. "
    "Repeat the test with a larger step, or several.",
    "saturated": "The output saturates at {level:.6g}, which distorts the model. "
    "Repeat the test with a smaller step, or leave those rows out with end or exclude.",
    "unstable": "The response is still growing ever faster when the record ends. Either the plant is unstable or "
    "integrates twice, which these models cannot describe, or the test stopped too early: run it for longer.",
    "drift": "The output keeps drifting after its main response, and the model takes that for an integrator. "
    "If it is a disturbance, cut the record short with end, or send integrator=false.",
    "integrating": "The output never levels off, so the model integrates and its gain is a slope. A lag much longer "
    "than the record looks the same: if the plant settles in the end, test for longer.",
    "not_settled": "The record ends with {share:.0%} of the response still to come, so the gain is extrapolated. "
    "Run the test for longer, or give gain if you know it.",
    "uncertain_gain": "The record fixes the gain only loosely; see its interval. "
    "Use a larger step, or hold it for longer.",
    "slow_sampling": "Sampling is too slow: at {interval:.3g} s between rows, few of them show the transient, and lags "
    "cannot be told from dead time. Sample at least ten times in the rise.",
    "step_time_assumed": "The step was taken to be at the first row, and the {delay:.3g} s until the response as dead "
    "time. The record cannot tell dead time from a wait before the step: give step_time if it came later.",
    "free_response": "The output dies away to zero or to where it began, like a ring-down. "
    "If no step was made, send step_size=0; otherwise give step_size.",
    "rise_unseen": "Much of the response falls in a gap or before the rows in use, so its shape is a guess. "
    "Use a record that shows the level before the step and the whole rise.",
    "ambiguous": "Another model ({structure}) fits about as well and has a very different step response, so this test "
    "cannot tell which is right. Test with steps from rest, held until the output settles.",
    "one_frequency": "The input is one steady sine, which shows the gain and phase at its frequency and nothing else. "
    "Test with steps, a PRBS or a sweep.",
    "intricate": "The model has many parameters and still leaves more than noise, so some may fit a disturbance. "
    "Validate it on a second record, or give poles.",
    "gain_contradicted": "The output levels off far from what the given gain implies, and the model needs a very slow "
    "tail to reach it. Check gain and its sign, or leave it out.",
    "idle_input": "The input only jitters, so a path from it could not have shown. Step it, or leave it out.",
    "hum": "A steady tone of {frequencies} Hz, which the input does not cause, was taken out before the fit.",
    "outliers": "Rows left out as spikes or drop-outs: {count}. The response plot marks them.",
    "not_at_rest": "The plant was not at rest in the first row, so its initial state was estimated. If it was, and the "
    "early movement is a disturbance, send initial_state=rest.",
}
NONLINEAR_HINT = " To look for a nonlinear equation, send nonlinear=true."


class Finding(NamedTuple):
    verdict: Verdict  # the best that the fit can be called in its light
    code: str
    message: str


def finding(verdict: Verdict, code: str, **values: object) -> Finding:
    return Finding(verdict, code, MESSAGES[code].format(**values))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=("good", "doubtful", "poor").index, default="good")
