// Configurations: "key=value,key=value", where a value may hold commas inside brackets.

export function parseConfig(config) {
  const parameters = new Map();
  let depth = 0;
  let start = 0;
  for (let at = 0; at <= config.length; ++at) {
    if (at === config.length || (config[at] === "," && depth <= 0)) {
      const word = config.slice(start, at);
      if (word.includes("=")) parameters.set(word.slice(0, word.indexOf("=")), word.slice(word.indexOf("=") + 1));
      start = at + 1;
    } else if ("([{<".includes(config[at])) ++depth;
    else if (")]}>".includes(config[at])) --depth;
  }
  return parameters;
}

/** With a blank after each parameter, where a line may break. */
export const spaced = (config) => difference(config, "");

/** The parameters in which `config` differs from `base`. */
export function difference(config, base) {
  const known = parseConfig(base);
  return [...parseConfig(config)].filter(([key, value]) => known.get(key) !== value).map(([key, value]) => `${key}=${value}`).join(" ");
}

export const distinct = (values) => [...new Set(values)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
