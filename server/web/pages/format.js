// Numbers and dates for people.
export const NONE = "–";

export const figure = (value) => (value == null ? NONE : value.toFixed(value >= 1000 ? 0 : value >= 100 ? 1 : 2));
export const micros = (value) => (value == null ? NONE : `${figure(value)}\u00a0µs`);
export const times = (ratio) => (ratio == null ? NONE : `${ratio.toFixed(3)}×`);
export const percent = (share) => (share == null ? NONE : `${(100 * share).toFixed(0)}%`);
export const interval = (row) => (row.low_us == null ? NONE : `${figure(row.low_us)}–${figure(row.high_us)}`);
export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const change = (ratio) => `${ratio >= 1 ? "+" : "−"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;

/** In local time. Swedish is the locale that writes dates as ISO 8601 does. */
export const when = (text) => (text ? new Date(text).toLocaleString("sv").slice(0, 16) : NONE);
