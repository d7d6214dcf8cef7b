"""Compiled kernels for the covariance of a disturbance's bin means.

The covariance is K = white noise + a first-order process + a second-order process, in units of the white noise's
variance. Each process forgets through a small state, so K = L D Lᵀ is found in one pass over the bins, as a Kalman
filter would find it. Whitening by D^(-1/2) L⁻¹ then makes the likelihood a sum of squares.
"""

import math

import numpy as np
from numba import njit

from kanident.schema.arrays import Floats, Mask

# The logarithms that describe a disturbance. A size of -inf leaves its process out.
FAST_SIZE, FAST_MEMORY, SLOW_SIZE, SLOW_FREQUENCY, SLOW_DAMPING, MISFIT = range(6)
# The rows of a geometry: each bin's number of rows, mean time, first and last times, how fast the response is
# changing there from 0 to 1, the variance that is independent from bin to bin, and 1 unless a run ends there.
COUNT, CENTRE, FIRST, LAST, ACTIVITY, VARIANCE, CONTINUES = range(7)
# A size is the variance of the change over about this share of the record, which hardly depends on a long memory.
REFERENCE_TIME = 0.1
# The columns of a filter, which has a row for each bin: how the bin reads the three states, how they decay to the
# next bin, how the bin's innovation corrects them, and 1 / the innovation's standard deviation.
_READ_FAST, _READ_SLOW, _DECAY, _P00, _P01, _P10, _P11, _GAIN_FAST, _GAIN_SLOW, _GAIN_RATE, _WEIGHT = range(11)
SAME_TIME = 1e-15  # in a record of length 1, rounding moves a time by less
_FACTORS = 8  # the product of so many variances cannot overflow
_LANES = 4
NOTHING = np.zeros((0, 0))  # as a basis
_State = tuple[float, float, float]


@njit(cache=True, fastmath={"contract"}, error_model="numpy")
def factorise(shape: Floats, geometry: Floats) -> tuple[Floats, float, float]:
    """The whitening filter, and log det K + Σ log 1ᵀK⁻¹1, whose sum integrates each run's unknown level out.
    Also the part of that sum which is not the last run's."""
    bins = geometry.shape[1]
    table = np.empty((bins, 11))
    rate = math.exp(-shape[FAST_MEMORY])
    steady = math.exp(shape[FAST_SIZE]) / -math.expm1(-REFERENCE_TIME * rate)
    misfit = math.exp(shape[MISFIT])
    frequency = math.exp(shape[SLOW_FREQUENCY])
    damping = math.exp(shape[SLOW_DAMPING])
    slow = math.exp(shape[SLOW_SIZE]) * (1 + 1 / (REFERENCE_TIME * frequency) ** 2)
    # What the earlier bins have explained of the states' covariance, and their prediction for a level of 1.
    sff = sfs = sfr = sss = ssr = srr = 0.0
    level_fast = level_slow = level_rate = 0.0
    level_information = 0.0
    earlier_levels = 0.0
    log_determinant = 0.0
    product = 1.0  # of the variances since the last logarithm was taken
    # Most bins are like the one before, and then they share its exponentials.
    count = width = gap = step = -1.0
    mean_fast = through = mean_own = over_gap = read_slow = t00 = t01 = t11 = 0.0
    for i in range(bins):
        following = min(i + 1, bins - 1)
        continues = geometry[CONTINUES, i]
        if geometry[COUNT, i] != count or abs(geometry[LAST, i] - geometry[FIRST, i] - width) > SAME_TIME:
            count = geometry[COUNT, i]
            width = geometry[LAST, i] - geometry[FIRST, i]
            if steady + misfit > 0:
                mean_fast, through, mean_own = _first_order_mean(rate * width, count)
            if slow > 0:
                read_slow = 1 / (1 + (frequency * width) ** 2 / 24)  # what averaging over the bin leaves of it
        if steady + misfit > 0 and abs(abs(geometry[FIRST, following] - geometry[LAST, i]) - gap) > SAME_TIME:
            gap = abs(geometry[FIRST, following] - geometry[LAST, i])
            over_gap = math.exp(-rate * gap)
        if slow > 0 and abs(geometry[CENTRE, following] - geometry[CENTRE, i] - step) > SAME_TIME:
            step = geometry[CENTRE, following] - geometry[CENTRE, i]
            t00, t01, t11 = _second_order_transition(frequency * step, damping)
        size = steady + misfit * geometry[ACTIVITY, i]
        read_fast = mean_fast * math.sqrt(size)
        own = mean_own * size
        onward = over_gap * continues
        p00, p01, p10, p11 = t00 * continues, t01 * continues, -t01 * continues, t11 * continues
        known_fast = sff * read_fast + sfs * read_slow
        known_slow = sfs * read_fast + sss * read_slow
        known_rate = sfr * read_fast + ssr * read_slow
        unknown = own + slow * read_slow**2 - known_fast * read_fast - known_slow * read_slow
        variance = geometry[VARIANCE, i] + max(unknown, 0.0)
        precision = 1 / variance
        gain_fast = onward * (read_fast - through * known_fast) * precision
        gain_slow = (p00 * (slow * read_slow - known_slow) - p01 * known_rate) * precision
        gain_rate = (p10 * (slow * read_slow - known_slow) - p11 * known_rate) * precision
        decay = through * onward
        sff = decay * decay * sff + variance * gain_fast * gain_fast
        sfs, sfr = (
            decay * (p00 * sfs + p01 * sfr) + variance * gain_fast * gain_slow,
            decay * (p10 * sfs + p11 * sfr) + variance * gain_fast * gain_rate,
        )
        sss, ssr, srr = (
            p00 * p00 * sss + 2 * p00 * p01 * ssr + p01 * p01 * srr + variance * gain_slow * gain_slow,
            p00 * p10 * sss + (p00 * p11 + p01 * p10) * ssr + p01 * p11 * srr + variance * gain_slow * gain_rate,
            p10 * p10 * sss + 2 * p10 * p11 * ssr + p11 * p11 * srr + variance * gain_rate * gain_rate,
        )
        innovation = 1 - read_fast * level_fast - read_slow * level_slow
        level_fast = decay * level_fast + gain_fast * innovation
        level_slow, level_rate = (
            p00 * level_slow + p01 * level_rate + gain_slow * innovation,
            p10 * level_slow + p11 * level_rate + gain_rate * innovation,
        )
        level_information += innovation * innovation * precision
        if not continues and i < bins - 1:
            earlier_levels += math.log(level_information)
            level_information = 0.0
        product *= variance
        if i % _FACTORS == 0 or i == bins - 1:
            log_determinant += math.log(product)
            product = 1.0
        row = (read_fast, read_slow, decay, p00, p01, p10, p11, gain_fast, gain_slow, gain_rate, math.sqrt(precision))
        for k in range(11):
            table[i, k] = row[k]
    return table, log_determinant + earlier_levels + math.log(level_information), earlier_levels


@njit(cache=True, error_model="numpy")
def _first_order_mean(width: float, count: float) -> tuple[float, float, float]:
    """For the mean of `count` even rows that span `width` memories: its correlation with the first or last of them,
    theirs with each other, and its variance."""
    if count < 2:
        return 1.0, 1.0, 1.0
    one = -math.expm1(-width / (count - 1))
    across = -math.expm1(-width)
    whole = across + one * (1 - across)
    variance = 1 / count + 2 * (1 - one) * (count * one - whole) / (count * one) ** 2
    return whole / (count * one), 1 - across, variance


@njit(cache=True, error_model="numpy")
def _second_order_transition(angle: float, damping: float) -> tuple[float, float, float]:
    """Entries 00, 01 and 11 of exp(angle [[0, 1], [-1, -2 damping]])."""
    split = math.sqrt(abs(damping * damping - 1)) + 1e-9
    if damping < 1:
        envelope = math.exp(-damping * angle)
        even = envelope * math.cos(split * angle)
        odd = envelope * math.sin(split * angle) / split
    else:
        envelope = math.exp(-angle / (damping + split))
        gone = -math.expm1(-2 * split * angle) / 2
        even = envelope * (1 - gone)
        odd = envelope * gone / split
    return even + damping * odd, odd, even - damping * odd


@njit(cache=True, fastmath={"contract"})
def whiten(table: Floats, rows: Floats) -> Floats:
    """Each of the (rows, bins) as independent innovations of equal variance."""
    whitened = np.empty_like(rows)
    if table[0, _READ_SLOW] == 0 and not table[:, _READ_FAST].any():  # white noise
        weights = table[:, _WEIGHT].copy()
        for k in range(len(rows)):
            for i in range(len(weights)):
                whitened[k, i] = rows[k, i] * weights[i]
        return whitened
    # Each bin waits for the last, so two rows at a time take hardly longer than one.
    for k in range(0, len(rows), 2):
        other = min(k + 1, len(rows) - 1)
        first = second = (0.0, 0.0, 0.0)
        for i in range(rows.shape[1]):
            step = _step(table, i)
            whitened[k, i], first = _innovation(step, rows[k, i], first)
            whitened[other, i], second = _innovation(step, rows[other, i], second)
    return whitened


@njit(cache=True, fastmath={"contract"})
def _whiten_columns(table: Floats, columns: Floats) -> Floats:
    """The same for (bins, rows), where the processor takes many rows at once."""
    whitened = np.empty_like(columns)
    fast = np.zeros(columns.shape[1])
    slow = np.zeros(columns.shape[1])
    rate = np.zeros(columns.shape[1])
    for i in range(len(columns)):
        step = _step(table, i)
        for k in range(len(fast)):
            whitened[i, k], (fast[k], slow[k], rate[k]) = _innovation(step, columns[i, k], (fast[k], slow[k], rate[k]))
    return whitened


@njit(cache=True, inline="always")
def _step(table: Floats, i: int) -> tuple[float, ...]:
    t = table
    return t[i, 0], t[i, 1], t[i, 2], t[i, 3], t[i, 4], t[i, 5], t[i, 6], t[i, 7], t[i, 8], t[i, 9], t[i, 10]


@njit(cache=True, inline="always")
def _innovation(step: tuple[float, ...], value: float, state: _State) -> tuple[float, _State]:
    fast, slow, rate = state
    innovation = value - step[_READ_FAST] * fast - step[_READ_SLOW] * slow
    return innovation * step[_WEIGHT], (
        step[_DECAY] * fast + step[_GAIN_FAST] * innovation,
        step[_P00] * slow + step[_P01] * rate + step[_GAIN_SLOW] * innovation,
        step[_P10] * slow + step[_P11] * rate + step[_GAIN_RATE] * innovation,
    )


@njit(cache=True)
def whiten_transposed(table: Floats, whitened: Floats) -> Floats:
    """The transpose of `whiten`, on one row. After it, that gives K⁻¹ times the row."""
    solved = np.empty_like(whitened)
    fast = slow = rate = 0.0
    for i in range(len(whitened) - 1, -1, -1):
        t = table[i]
        solved[i] = whitened[i] * t[_WEIGHT] + t[_GAIN_FAST] * fast + t[_GAIN_SLOW] * slow + t[_GAIN_RATE] * rate
        fast = t[_DECAY] * fast - t[_READ_FAST] * solved[i]
        slow, rate = t[_P00] * slow + t[_P10] * rate - t[_READ_SLOW] * solved[i], t[_P01] * slow + t[_P11] * rate
    return solved


@njit(cache=True, fastmath=True)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@njit(cache=True, fastmath=True)
def _take_out(basis: Floats, row: Floats, weights: Floats) -> None:
    """Leaves in `row` what the orthonormal rows of `basis` do not explain, and in `weights` what they took."""
    for k in range(len(basis)):
        weight = _dot(basis[k], row)
        weights[k] = weight
        for i in range(len(row)):
            row[i] -= weight * basis[k, i]


@njit(cache=True, error_model="numpy")
def orthonormalise(rows: Floats) -> Floats:
    """In place, by modified Gram–Schmidt. Returns the lower triangle that turns them back into the rows that they were.
    A row that the earlier ones explain to rounding becomes 0."""
    triangle = np.zeros((len(rows), len(rows)))
    for k in range(len(rows)):
        before = _dot(rows[k], rows[k])
        _take_out(rows[:k], rows[k], triangle[k])
        after = _dot(rows[k], rows[k])
        scale = after**-0.5 if after > 1e-20 * before + 1e-280 else 0.0
        triangle[k, k] = after * scale
        for i in range(rows.shape[1]):
            rows[k, i] *= scale
    return triangle


def regress(table: Floats, columns: Floats, target: Floats, held: Floats = NOTHING) -> tuple[Floats, Floats, Floats]:
    """Generalised least squares: the coefficients, the whitened residual, and an orthonormal basis of the whitened
    columns. A column that the earlier ones explain gets the coefficient 0. What the orthonormal rows of `held` explain
    is first taken out of everything."""
    return _regress(table, columns, target, held)  # numba is slow to fill in a default


@njit(cache=True, error_model="numpy")
def _regress(table: Floats, columns: Floats, target: Floats, held: Floats) -> tuple[Floats, Floats, Floats]:
    count = len(columns)
    basis = _whiten_beside(table, columns, held)
    triangle = orthonormalise(basis)
    residual = _whiten_beside(table, target.reshape(1, -1), held)[0]
    coefficients = np.zeros(count)
    _take_out(basis, residual, coefficients)
    for k in range(count - 1, -1, -1):
        coefficients[k] = coefficients[k] / triangle[k, k] if triangle[k, k] else 0.0
        for j in range(k):
            coefficients[j] -= triangle[k, j] * coefficients[k]
    return coefficients, residual, basis


@njit(cache=True)
def _whiten_beside(table: Floats, rows: Floats, held: Floats) -> Floats:
    whitened = whiten(table, rows)
    _take_out_of_each(held, whitened)
    return whitened


@njit(cache=True)
def _take_out_of_each(basis: Floats, rows: Floats) -> None:
    weights = np.empty(len(basis))
    for k in range(len(rows)):
        _take_out(basis, rows[k], weights)


@njit(cache=True)
def project(table: Floats, rows: Floats, basis: Floats, held: Floats) -> Floats:
    """The whitened rows, less what two orthonormal bases explain that are orthogonal to each other."""
    whitened = _whiten_beside(table, rows, held)
    _take_out_of_each(basis, whitened)
    return whitened


@njit(cache=True)
def compress(residual: Floats, rows: Floats, parameters: Floats, lower: Floats, upper: Floats, into: Floats) -> bool:
    """Writes the residual's derivatives, which are minus the rows, in a basis that begins with the residual:
    (rows, rows + 1). A parameter that pushes against its bound is held there. Says whether they are finite."""
    stacked = np.empty((len(rows) + 1, len(residual)))
    for i in range(len(residual)):
        stacked[0, i] = residual[i]
    for k in range(len(rows)):
        bound = upper[k] if _dot(rows[k], residual) > 0 else lower[k]
        sign = 0.0 if parameters[k] == bound else -1.0
        for i in range(len(residual)):
            stacked[k + 1, i] = sign * rows[k, i]
    triangle = orthonormalise(stacked)
    total = 0.0
    for k in range(len(rows)):
        for i in range(len(stacked)):
            into[k, i] = triangle[k + 1, i]
            total += into[k, i]
    return math.isfinite(total)


@njit(cache=True)
def deviance(squared_error: float, bins: int, least_variance: float) -> float:
    """-2 log L, less the determinant and a constant, at the likeliest variance of the white noise."""
    variance = max(squared_error / (bins - 1), least_variance)
    return squared_error / variance + (bins - 1) * math.log(variance)


@njit(cache=True, error_model="numpy")
def restricted_deviance(shape: Floats, geometry: Floats, rows: Floats, least_variance: float) -> tuple[float, float]:
    """-2 log L of a linearised model, with its parameters integrated out, and with them at their best values.

    `rows` are the derivatives, each by a parameter whose prior has unit variance, then the level's, then the residual.
    """
    return _restricted_deviance(shape, geometry, _as_columns(rows), len(rows), least_variance)


@njit(cache=True)
def _as_columns(rows: Floats) -> Floats:
    """Transposed, and padded with zeros to a width that the processor takes whole."""
    columns = np.zeros((rows.shape[1], -(-len(rows) // _LANES) * _LANES))
    for k in range(len(rows)):
        for i in range(len(columns)):
            columns[i, k] = rows[k, i]
    return columns


@njit(cache=True, error_model="numpy")
def _restricted_deviance(
    shape: Floats, geometry: Floats, columns: Floats, count: int, least_variance: float
) -> tuple[float, float]:
    table, log_determinant, earlier_levels = factorise(shape, geometry)
    whitened = _whiten_columns(table, columns)
    bins = len(columns)
    gram = whitened.T @ whitened
    prior = max(gram[count - 1, count - 1] / bins, least_variance)
    lower = np.zeros((count, count))
    spent = -earlier_levels  # each further run's level is among the rows too
    for k in range(count):
        for j in range(k):
            lower[k, j] = (gram[k, j] - _dot(lower[k, :j], lower[j, :j])) / lower[j, j]
        whole = gram[k, k]
        left = max(whole - _dot(lower[k, :k], lower[k, :k]), 1e-13 * whole) + prior * (k < count - 2)
        lower[k, k] = math.sqrt(left + 1e-300)
        spent += math.log(left) if k < count - 2 else 0.0
    squared_error = lower[-1, -1] ** 2
    best = deviance(squared_error, bins, least_variance) + log_determinant
    return best + spent - (count - 2) * math.log(max(squared_error / (bins - 1), least_variance)), best


@njit(cache=True)
def likeliest(
    start: Floats, free: Mask, bounds: Floats, geometry: Floats, rows: Floats, least_variance: float
) -> tuple[Floats, float]:
    """The shape with the least restricted deviance, by compass search, and its deviance at the best parameters."""
    shape = start.copy()
    columns = _as_columns(rows)
    least, at_best = _restricted_deviance(shape, geometry, columns, len(rows), least_variance)
    steps = np.ones(len(shape))
    # The phase of a lightly damped cycle must hold for as long as the cycle does.
    steps[SLOW_FREQUENCY] = min(0.7, max(math.exp(shape[SLOW_DAMPING]), math.exp(-shape[SLOW_FREQUENCY])))
    going = free.copy()
    for _ in range(16):
        for k in range(len(shape)):
            if not going[k]:
                continue
            here = shape[k]
            change = 0.0
            for _ in range(2):
                shape[k] = min(max(here + steps[k], bounds[0, k]), bounds[1, k])
                restricted, best = _restricted_deviance(shape, geometry, columns, len(rows), least_variance)
                change = max(change, abs(restricted - least))
                if restricted < least - 0.05:
                    if restricted < least - 1:
                        going[:] = free
                    least = restricted
                    at_best = best
                    steps[k] *= 1.5
                    break
                shape[k] = here
                steps[k] = -steps[k]
            else:
                steps[k] *= 0.4
                going[k] = change > 3
    return shape, at_best
