// Fetches pages of the server browser, for the script that keeps the open page up to date.

const TIMEOUT_MS = 5000;
/** The most `server` parameters that one request may have. */
export const MOST_SERVERS = 100;

/**
 * Fetches a page. It uses `XMLHttpRequest`, which returns a parsed document. With `fetch` we would have to parse
 * an HTML string, which the page's Content Security Policy forbids.
 * @param {URL} url
 * @param {AbortSignal} signal
 * @returns {Promise<Document>} rejected with an error whose message is for the visitor
 */
export function fetchPage(url, signal) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { timeout: TIMEOUT_MS });
    request.open("GET", url);
    request.setRequestHeader("Accept", "text/html");
    request.responseType = "document";
    request.onload = () => {
      const isAnswer = [200, 400, 404].includes(request.status) && request.response?.getElementById("main");
      if (isAnswer) resolve(request.response);
      else reject(new Error("The tracker cannot answer just now."));
    };
    request.onerror = request.ontimeout = request.onabort = () =>
      reject(new Error(navigator.onLine ? "The tracker is not answering." : "You are offline."));
    signal.addEventListener("abort", () => request.abort());
    request.send();
  });
}

/**
 * Asks for some of the open game's servers, whatever filters the open page has.
 * @param {string[]} handles the id of each server, or its address
 * @param {AbortSignal} signal
 * @returns {Promise<Element[]>} the table row of each server that is still listed
 */
export async function fetchRows(handles, signal) {
  const rows = [];
  for (let start = 0; start < handles.length; start += MOST_SERVERS) {
    const servers = handles.slice(start, start + MOST_SERVERS).map((handle) => ["starred", handle]);
    const parameters = new URLSearchParams([["favourites", "true"], ["limit", `${MOST_SERVERS}`], ...servers]);
    const page = await fetchPage(new URL(`?${parameters}`, location.href), signal);
    if (page.getElementById("refusal")) throw new Error("The tracker cannot answer just now.");
    rows.push(...page.querySelectorAll("#rows > tr"));
  }
  return rows;
}
