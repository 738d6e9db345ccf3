// Background requests to the server, and the wait between them.

/**
 * Fetches a URL as a background request, and throws unless the response is a success.
 * @param {string} address
 */
export async function fetchOk(address) {
  const response = await fetch(address, { headers: { "toki-unattended": "1" } });
  if (!response.ok) throw new Error(response.statusText);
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
