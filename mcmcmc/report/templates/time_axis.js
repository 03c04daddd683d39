"use strict";
// The time axis of the summary tree and of the dating figures. The past is always on the left.

/** Return the axis value of `age`: its date if the tips have dates, and otherwise the age itself. */
const convertAgeToAxis = (age) => (figures.timeAxis.present === null ? age : figures.timeAxis.present - age);

/** Return the decimal year at which a month begins. `month` counts from January of the year 0. */
function getMonthStart(month) {
  const year = Math.floor(month / 12);
  const getTime = (monthIndex) => new Date(0).setUTCFullYear(year, monthIndex);
  return year + (getTime(month - 12 * year) - getTime(0)) / (getTime(12) - getTime(0));
}

/**
 * Return about `tickCount` ticks at round values between `maxAge` and the present, each as { value, text, age }.
 * Short ranges of calendar dates get ticks at the starts of months.
 */
function computeTimeTicks(maxAge, tickCount) {
  const { present, calendar } = figures.timeAxis;
  const minStep = maxAge / Math.max(2, tickCount);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const usesMonths = calendar && minStep <= 0.5 && maxAge > 1 / 6;
  const steps = usesMonths ? [1, 2, 3, 6].map((months) => months / 12) : [1, 2, 5, 10].map((factor) => factor * magnitude);
  const step = steps.find((candidate) => candidate >= minStep);
  const [minValue, maxValue] = [convertAgeToAxis(0), convertAgeToAxis(maxAge)].sort((a, b) => a - b);
  const ticks = [];
  for (let index = Math.ceil(minValue / step); index * step <= maxValue + 1e-9 * step; index++) {
    const month = Math.round(12 * index * step);
    const value = usesMonths ? getMonthStart(month) : Number((index * step).toPrecision(12));
    if (usesMonths && (value < minValue || value > maxValue)) continue;
    const text = usesMonths ? `${Math.floor(month / 12)}-${String((month % 12) + 1).padStart(2, "0")}` : String(value);
    ticks.push({ value, text, age: present === null ? value : present - value });
  }
  return ticks;
}

/** Return the axis from `maxAge` to `minAge`, in the form that `drawPlot` takes. */
function buildTimeAxis(maxAge, minAge) {
  const ticks = figures.timeAxis.calendar && maxAge < 3 ? computeTimeTicks(maxAge, 7) : null;
  const tickOptions = ticks && { tickvals: ticks.map(({ value }) => value), ticktext: ticks.map(({ text }) => text) };
  // Plotly's default format would write the year 1997.5 with a thousands separator.
  const tickformat = figures.timeAxis.calendar ? "~f" : "";
  return [escapeMarkup(figures.timeAxis.title), { range: [maxAge, minAge].map(convertAgeToAxis), tickformat, ...tickOptions }];
}
