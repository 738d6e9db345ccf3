// How scripts call the server, and how they wait between calls.

/**
 * Fails unless the answer is a success.
 * @param {string} address
 */
export async function ask(address) {
  const response = await fetch(address, { headers: { "toki-unattended": "1" } });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

/**
 * Waits so long, and then until the tab is in view: only then are frames drawn.
 * @param {number} ms
 * @returns {Promise<void>}
 */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(() => requestAnimationFrame(() => resolve()), ms));
}
