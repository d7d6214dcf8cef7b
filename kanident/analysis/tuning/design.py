"""From a plant to a controller that has been checked on it."""

from dataclasses import dataclass

from kanident.analysis.tuning import rules
from kanident.analysis.tuning.loop import open_loop, robustness
from kanident.analysis.tuning.reduction import Reduced, dominant_pair, half_rule, rise_time, tangent_rule
from kanident.schema.base import Notice
from kanident.schema.errors import ModelError, OptionError
from kanident.schema.result import FrequencyError
from kanident.schema.tuning import Gains, Robustness, TuningRequest
from kanident.systems.plant import Plant

# Above this sensitivity peak a loop rings, and a small error in the model makes it unstable.
MAX_MS = 2.0
# On the worst plant that the record allows, Ms stays within this factor of the one that we state, and under this.
WORST_FACTOR = 1.4
MAX_WORST_MS = 2.3
# Below this damping ratio, two real lags no longer stand in for the slowest pair of poles.
MIN_DAMPING = 0.5
# A delay below this share of the plant's time would set a gain that only the model, and no real plant, would bear.
NEGLIGIBLE_DELAY = 0.01
# With no delay to limit it, the loop is made this much quicker than the plant. SIMC then cancels the lag exactly.
SPEED_UP = 4
# An integrator has no time of its own. A test is usually about five times as long as the time that matters.
TEST_LENGTHS = 5
# Lambda tuning is the cautious choice: customarily three times the dead time, where SIMC takes it once.
LAMBDA_FACTOR = 3
# No step test supports a loop this much quicker than the plant, and rounding would spoil its responses.
MAX_SPEED_UP = 1e5
# A fragile loop's closed-loop time grows by this factor, so it ends at most 30 % longer than it must be.
SLOWING_STEP = 1.3
# The last try is some fifty times slower than usual. A rule that needs more does not suit the plant.
SLOWING_STEPS = 16


@dataclass(frozen=True)
class Shown:
    """What the test has shown, and it could show nothing much quicker than its sampling or slower than its length.
    A rule is applied to the simple model, and its loop is checked on the detailed one."""

    detailed: Plant
    error: FrequencyError | None
    sample_time: float
    duration: float


@dataclass(frozen=True)
class Design:
    gains: Gains
    robustness: Robustness
    model: Reduced
    closed_loop_time: float | None
    notices: list[Notice]


def design(plant: Plant, request: TuningRequest, shown: Shown) -> Design:
    """Applies the rule, and raises a ModelError where it does not suit the plant or the loop would be unstable."""
    _check_plant(plant, request)
    if request.rule == "amigo":
        return _amigo(plant, request, shown)
    if request.closed_loop_time is None:
        found = _at_default_speed(plant, request, shown)
    else:
        found = _at_given_speed(plant, request, request.closed_loop_time, shown)
    if _damping(plant) < MIN_DAMPING:
        message = (
            "The PID cancels the plant's oscillation and does not damp it, so a load still rings. A set-point step "
            "rings too, unless the derivative acts on the error and its filter is short."
        )
        found.notices.append(Notice(code="cancels_oscillation", message=message))
    return found


def _frailty(margins: Robustness, shown: Shown) -> str | None:
    """What makes a stable loop unsafe, if anything does. Holding a controller's output adds half a sample's delay."""
    if margins.ms > MAX_MS:
        return f"Ms is {margins.ms:.3g}, above {MAX_MS:g}"
    if shown.error and margins.ms_worst is None:
        return "it would be unstable on a plant that the record allows"
    if margins.ms_worst and margins.ms_worst > min(WORST_FACTOR * margins.ms, MAX_WORST_MS):
        return f"Ms is up to {margins.ms_worst:.3g} on the plants that the record allows"
    if margins.delay_margin is not None and margins.delay_margin < shown.sample_time / 2:
        return f"its delay margin is {margins.delay_margin:.2g} s, under half a sample of the record"
    return None


def _at_given_speed(plant: Plant, request: TuningRequest, time: float, shown: Shown) -> Design:
    quickest = max(_plant_time(plant, shown), shown.sample_time) / MAX_SPEED_UP
    if time + plant.delay < quickest:
        raise OptionError(f"The test says nothing of a loop so quick. Give a closed_loop_time above {quickest:.2g} s.")
    found = _at_speed(plant, request, time, shown, [])
    if found is None:
        raise ModelError(
            f"With closed_loop_time={time:.3g} s the loop would be unstable. Choose a longer time, or leave it out."
        )
    if frailty := _frailty(found.robustness, shown):
        message = f"A small change in the plant can make this loop unstable: {frailty}. Lengthen closed_loop_time."
        found.notices.append(Notice(code="fragile_loop", message=message))
    return found


def _check_plant(plant: Plant, request: TuningRequest) -> None:
    if not any(plant.numerator):
        raise ModelError("This input has no effect on this output. Choose another pair.")
    if not plant.numerator[-1]:
        raise ModelError("The plant has no static gain, so no controller can hold its output at a set point.")
    if (plant.poles.real >= 0).sum() > plant.integrating:
        raise ModelError("The plant is unstable or undamped, and these rules are for stable and integrating plants.")
    if not len(plant.poles) and not plant.delay:
        raise ModelError("The model is a pure gain, with no lag or delay to tune for. Repeat the test, sampled faster.")
    if _damping(plant) < MIN_DAMPING and not _keeps_pair(plant, request):
        raise ModelError(
            f"The plant oscillates (damping ratio {_damping(plant):.2g}), which a {request.controller.upper()} by "
            f"{request.rule.upper()} does not suit. Use rule=imc with controller=pid."
        )


def _damping(plant: Plant) -> float:
    """Of the slowest pole; 1 where it is real."""
    return float(-plant.poles[0].real / abs(plant.poles[0])) if plant.poles[:1].imag.any() else 1.0


def _keeps_pair(plant: Plant, request: TuningRequest) -> bool:
    return _damping(plant) < 1 and request.rule in ("imc", "lambda") and request.controller == "pid"


def _reduce(plant: Plant, request: TuningRequest, loop_time: float) -> Reduced:
    if _keeps_pair(plant, request):
        return dominant_pair(plant, loop_time)
    return half_rule(plant, 2 if request.controller == "pid" else 1, loop_time)


def _plant_time(plant: Plant, shown: Shown) -> float:
    return shown.duration / TEST_LENGTHS if plant.integrating else rise_time(plant)


def _least_delay(plant: Plant, shown: Shown) -> float:
    """The shortest delay that may set the loop's speed."""
    return max(NEGLIGIBLE_DELAY * _plant_time(plant, shown), shown.sample_time / 2)


def _check(shown: Shown, request: TuningRequest, gains: Gains) -> Robustness | None:
    return robustness(open_loop(shown.detailed, gains, request.filter_time or 0.0), shown.error)


def _at_speed(plant: Plant, request: TuningRequest, time: float, shown: Shown, notices: list[Notice]) -> Design | None:
    model = _reduce(plant, request, time)
    if not model.lag and not model.delay:  # leads have cancelled every lag, and the loop's own time is all there is
        model = Reduced(model.gain, time / SPEED_UP, 0.0, 0.0)
    gains = rules.simc(model, time) if request.rule == "simc" else rules.imc(model, request.controller, time)
    margins = _check(shown, request, gains)
    return None if margins is None else Design(gains, margins, model, time, notices)


def _at_default_speed(plant: Plant, request: TuningRequest, shown: Shown) -> Design:
    """The rule's own closed-loop time, lengthened where the full model needs it."""
    least = _least_delay(plant, shown)
    factor = 1 if request.rule == "simc" else LAMBDA_FACTOR
    delay = _reduce(plant, request, least).delay
    notices = []
    if delay < least:
        delay = 0.0 if _keeps_pair(plant, request) else half_rule(plant, 1, least).delay
        if delay < least:
            delay = max(_plant_time(plant, shown) / SPEED_UP, shown.sample_time)
        message = (
            "The model has no dead time that limits the loop's speed; noise and the actuator's range will. "
            "The closed-loop time is a moderate choice: set closed_loop_time to suit them."
        )
        notices.append(Notice(code="no_delay", message=message))
    usual = factor * delay
    for step in range(SLOWING_STEPS):
        found = _at_speed(plant, request, usual * SLOWING_STEP**step, shown, notices)
        if found and not _frailty(found.robustness, shown):
            if step:
                message = (
                    f"The rule's usual closed-loop time, {usual:.3g} s, "
                    "was lengthened until the loop was robust on the full model."
                )
                notices.append(Notice(code="slowed", message=message))
            return found
    raise ModelError(
        f"{request.rule.upper()} does not suit this plant: the {request.controller.upper()} loop would be unstable "
        "or nearly so on a plant that the record allows, even when much slower than usual. Try another rule or "
        "controller, or repeat the test with larger moves."
    )


def _amigo(plant: Plant, request: TuningRequest, shown: Shown) -> Design:
    if request.closed_loop_time is not None:
        raise OptionError("AMIGO fixes its own speed. Leave closed_loop_time out, or use rule=simc or rule=imc.")
    model = tangent_rule(plant)
    if model.delay < _least_delay(plant, shown):
        raise ModelError(
            "AMIGO sets the gain by the apparent dead time, and this plant has next to none. "
            "Use rule=simc or rule=imc, with the closed_loop_time that you want."
        )
    gains = rules.amigo(model, request.controller)
    margins = _check(shown, request, gains)
    if margins is None or (frailty := _frailty(margins, shown)):
        outcome = "be unstable" if margins is None else f"be fragile, as {frailty}"
        raise ModelError(f"AMIGO does not suit this plant: the loop would {outcome}. Use rule=simc or rule=imc.")
    return Design(gains, margins, model, None, [])
