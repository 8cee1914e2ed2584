// Talking to the server, and making addresses.

/** Leaves out the parameters that are empty. */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Changes the address to match what is shown, so that it can be shared. */
export function remember(parameters) {
  const now = Object.fromEntries(new URLSearchParams(location.search));
  history.replaceState(null, "", address(location.pathname, { ...now, ...parameters }));
}

async function call(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Error("The server does not answer. Check that `warptune serve` is running.");
  }
  const body = await response.json().catch(() => ({ error: `The server answered with status ${response.status}.` }));
  if (!response.ok) throw new Error(body.error);
  return body;
}

export const get = (view, parameters) => call(address(`/api/${view}`, parameters));

export const post = (action, form) =>
  call(`/api/${action}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(form) });
