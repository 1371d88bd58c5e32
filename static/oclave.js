// Every page works without this script. It keeps pages live and adds a few conveniences.

const RETRY_MS = 2000;
const BUSY_MS = 2000;

/**
 * Keeps `region` equal to the HTML that its event stream sends.
 * @param {HTMLElement} region
 * @param {string} address
 */
function keepLive(region, address) {
  /** @type {EventSource | undefined} */
  let stream;
  let retry = 0;
  const lifetime = new AbortController();

  const disconnect = () => {
    clearTimeout(retry);
    stream?.close();
  };

  // Over HTTP/1.1 a browser opens only six connections to a host, so hidden tabs give theirs up.
  const connect = () => {
    disconnect();
    if (document.hidden) return;
    stream = new EventSource(address);
    stream.addEventListener("message", (event) => {
      announce("");
      show(region, event.data);
    });
    stream.addEventListener("end", (event) => {
      disconnect();
      lifetime.abort();
      announce(event.data.trim());
    });
    // By itself, an EventSource gives up for good on a proxy's error page.
    stream.addEventListener("error", () => {
      disconnect();
      announce("The connection to the portal is lost, so this page may be out of date. Trying again…");
      retry = setTimeout(connect, RETRY_MS);
    });
  };

  document.addEventListener("visibilitychange", connect, { signal: lifetime.signal });
  connect();
}

/** @param {string} message */
function announce(message) {
  const status = document.getElementById("connection");
  if (status && status.textContent !== message) status.textContent = message;
}

/**
 * @param {HTMLElement} region
 * @param {string} html
 */
function show(region, html) {
  const next = document.createElement("template");
  next.innerHTML = html;
  localiseTimes(next.content);
  const following = [...region.querySelectorAll(".log")].filter(
    (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 4,
  );
  morphChildren(region, next.content);
  for (const log of following) log.scrollTop = log.scrollHeight;
}

/**
 * Changes only what differs, so that focus, selection and scroll stay where they are.
 * Elements with an id are matched by it, and other nodes by their place.
 * @param {ParentNode} parent
 * @param {ParentNode} wanted
 */
function morphChildren(parent, wanted) {
  const wantedIds = new Set([...wanted.children].map(idOf));
  const kept = new Map([...parent.children].map((child) => [child.id, child]));
  kept.delete("");
  for (const [id, child] of kept) if (!wantedIds.has(id)) child.remove();

  let place = parent.firstChild;
  const removePlace = () => {
    const removed = place;
    place = place?.nextSibling ?? null;
    removed?.remove();
  };
  for (const next of [...wanted.childNodes]) {
    const namesake = kept.get(idOf(next));
    // Moving an element would take its focus away; removing what stands before it does not.
    while (namesake && place && !idOf(place)) removePlace();
    if (place && idOf(place) === idOf(next) && place.nodeName === next.nodeName) {
      morph(place, next);
      place = place.nextSibling;
    } else {
      parent.insertBefore(namesake ?? next, place);
      if (namesake) morph(namesake, next);
    }
  }
  while (place) removePlace();
}

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node instanceof Text && wanted instanceof Text) {
    if (wanted.data.startsWith(node.data)) node.appendData(wanted.data.slice(node.length));
    else node.data = wanted.data;
  } else if (node instanceof Element && wanted instanceof Element) {
    for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of wanted.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    morphChildren(node, wanted);
  }
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @param {ParentNode} root */
function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const local = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    if (time.title) time.title = local;
    else time.textContent = local;
  }
}

/**
 * Sends a form without leaving its page, so that a refusal loses neither the chosen files nor the undo history.
 * @param {HTMLFormElement} form
 * @returns {Promise<boolean>} whether it was accepted
 */
async function submitInPlace(form) {
  const response = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
  if (response?.redirected) {
    location.assign(response.url);
    return true;
  }
  const answer = new DOMParser().parseFromString((await response?.text().catch(() => "")) ?? "", "text/html");
  const unanswered = Object.assign(document.createElement("p"), {
    className: "notice bad",
    role: "alert",
    textContent: "The portal did not answer, or a file has changed since you chose it. Check both, and try again.",
  });
  const verdict = document.getElementById("verdict");
  verdict?.replaceChildren(answer.getElementById("refusal") ?? unanswered);
  verdict?.scrollIntoView({ block: "nearest" });
  for (const editor of form.querySelectorAll("textarea")) {
    editor.ariaInvalid = answer.getElementsByName(editor.name)[0]?.ariaInvalid ?? null;
  }
  return false;
}

/** @param {Element} button */
async function copy(button) {
  const text = button.previousElementSibling;
  if (!text) return;
  getSelection()?.selectAllChildren(text);
  // Only secure pages have a clipboard. Elsewhere the text is left selected.
  await navigator.clipboard?.writeText(text.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
}

function addInput() {
  const blank = document.querySelector("template#blank-input");
  if (!(blank instanceof HTMLTemplateElement)) return;
  blank.before(blank.content.cloneNode(true));
  blank.previousElementSibling?.querySelector("input")?.focus();
}

for (const button of document.querySelectorAll("[data-copy]")) button.addEventListener("click", () => copy(button));
for (const button of document.querySelectorAll("[data-add]")) button.addEventListener("click", addInput);

for (const editor of document.querySelectorAll("textarea")) {
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form?.requestSubmit();
  });
}

// A second click would abandon the answer to the first, which may hold a secret that is shown only once.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  if ("inPlace" in form.dataset) {
    event.preventDefault();
    if (!(await submitInPlace(form))) return form.removeAttribute("aria-busy");
  }
  // No event tells that the user has stopped the next page from loading, so the form frees itself.
  setTimeout(() => form.removeAttribute("aria-busy"), BUSY_MS);
});

localiseTimes(document);
for (const log of document.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
for (const region of document.querySelectorAll("[data-live]")) {
  if (region instanceof HTMLElement && region.dataset.live) keepLive(region, region.dataset.live);
}
