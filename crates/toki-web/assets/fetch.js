// Background requests to the server, and the wait between them.

export const NOT_MODIFIED = 304;

/**
 * Fetches a URL as a background request, and throws unless the response is a success.
 * @param {string} address
 * @param {string} [tag] The entity tag of what is shown. With it, the status may be `NOT_MODIFIED`.
 */
export async function fetchOk(address, tag) {
  const headers = { "toki-unattended": "1", ...(tag && { "if-none-match": tag }) };
  const response = await fetch(address, { headers });
  if (!response.ok && response.status !== NOT_MODIFIED) throw new Error(response.statusText);
  return response;
}

/**
 * Waits `ms`, and then until the tab is visible, since only a visible tab gets animation frames.
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(() => requestAnimationFrame(() => resolve()), ms));
}
