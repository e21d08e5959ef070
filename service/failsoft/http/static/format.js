// Numbers and times as people read them.

const SPANS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const SIZES = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
];

export const whole = (value) => Math.round(value).toLocaleString("en");

/** That many significant digits, but every digit before the point. */
export const number = (value, digits = 3) =>
  Math.abs(value) >= 10 ** digits
    ? whole(value)
    : value.toLocaleString("en", { maximumSignificantDigits: digits });

export const percent = (share) => `${number(100 * share, 2)}%`;

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function span(seconds) {
  const [unit, size] = SPANS.find(([, size]) => seconds >= 2 * size) ?? SPANS.at(-1);
  return counted(Math.max(Math.round(seconds / size), 0), unit);
}

export function bytes(count) {
  const [unit, size] = SIZES.find(([, size]) => count >= size) ?? SIZES.at(-1);
  return `${number(count / size)} ${unit}`;
}

export const milliseconds = (seconds) => `${number(1000 * seconds, 2)} ms`;

export const clock = (seconds, timeStyle = "medium") =>
  new Date(1000 * seconds).toLocaleTimeString("en-GB", { timeStyle });
