// Numbers and lists as the page writes them.

const formatters = []; // by their number of decimals, as making one takes far longer than using it

export function formatNumber(value, digits = 0) {
  if (value === null || value === undefined) return "–";
  formatters[digits] ??= new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return formatters[digits].format(value).replace("-", "−");
}

/** Write a number with its sign, unless it rounds to zero. */
export function formatSigned(value, digits) {
  if (value === null) return "–";
  const size = formatNumber(Math.abs(value), digits);
  return Number(size) === 0 ? size : `${value < 0 ? "−" : "+"}${size}`;
}

export const formatBits = (bits, digits = 3) => (bits === null ? "not known" : `${formatNumber(bits, digits)} bits`);

export const formatChange = (bits, digits) => (bits === null ? "not known" : `${formatSigned(bits, digits)} bits`);

/** Turn a surprisal into a probability. Null stays null, where arithmetic would count it as 0. */
export const chanceOf = (bits) => (bits === null ? null : 2 ** -bits);

/** Write a count with its noun, as in "2 tokens". */
export function plural(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Write a probability as a percentage, or a small one as "1 in N". */
export function formatChance(probability) {
  if (probability === null) return "–";
  const percent = probability * 100;
  if (percent > 99.9) return percent < 100 ? ">99.9%" : "100%";
  if (percent >= 0.1) return `${formatNumber(percent, 1)}%`;
  if (percent < 1e-7) return "<1 in a billion";
  return `1 in ${formatNumber(Number((1 / probability).toPrecision(2)))}`;
}

/** Join the parts, leaving out those that are empty, false or null. */
export const joinPresent = (parts, separator = " ") => parts.filter(Boolean).join(separator);

/** Return a model's name without its publisher or its folder. */
export const shortName = (model) => model.split(/[/\\]/).findLast(Boolean) ?? model;
