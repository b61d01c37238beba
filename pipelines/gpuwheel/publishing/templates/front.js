// The page holds every build. This shows the one for the choices in the address, and nothing else
// decides what it shows.
const form = document.querySelector("form");
const answer = document.querySelector("#answer");
const search = document.querySelector("#card");
const sections = [...document.querySelectorAll("section")];
const selects = [...form.querySelectorAll("select")];
const questions = selects.filter((select) => select.closest(".question"));
const chosen = () => new URLSearchParams(location.hash.slice(1));

// A phone's name for itself has "Linux" or "Mac" too. Every Mac says that it has Intel's processor.
function visitorsSystem() {
  const agent = navigator.userAgent;
  if (/Android|iPhone|iPad|Mobile/.test(agent)) return "";
  if (/Windows/.test(agent)) return "Windows x86_64";
  if (/Macintosh/.test(agent)) return "macOS arm64";
  return /Linux aarch64/.test(agent) ? "Linux aarch64" : /Linux/.test(agent) ? "Linux x86_64" : "";
}

function architectureNamed(text) {
  const plain = text
    .toLowerCase()
    .replace(new RegExp(data.remarks, "g"), "")
    .replace(/[^a-z0-9.]/g, "")
    .replace(new RegExp(data.brands, "g"), "");
  if (/^(apple|m[1-9](pro|max|ultra)?$)/.test(plain)) return "apple";
  const target = plain.replace(/^(?:sm|compute)?([1-9]|1\d)\.?(\d)[af]?$/, "sm_$1$2");
  const isMeant = ([architecture, names]) =>
    architecture === target ||
    ["", "rtx", "gtx", "rx"].some((start) => new RegExp(`^(?:${names})$`).test(start + plain));
  return data.names.find(isMeant)?.[0];
}

// All that is typed in one go is one step back in the history.
let isTyping = false;

function choice(name, value, isTyped = false) {
  const now = chosen();
  if (value) now.set(name, value);
  else now.delete(name);
  now.sort();
  if (`${now}` !== `${chosen()}`) {
    history[isTyped && isTyping ? "replaceState" : "pushState"](null, "", `#${now}`);
    isTyping = isTyped;
  }
  show();
}

// Gives a select the first of `values` that it has, and returns that.
function settle(name, ...values) {
  const select = form.elements[name];
  const known = [...select.options].map((option) => option.value);
  select.value = values.find((value) => known.includes(value)) ?? known[0];
  return select.value;
}

function list(name, labels, value) {
  const select = form.elements[name];
  select.replaceChildren(select.options[0], ...[...labels].map(([key, text]) => new Option(text, key)));
  return settle(name, value);
}

function show() {
  const now = chosen();
  const system = settle("system", now.get("system"), visitorsSystem());
  const gpu = settle("gpu", now.get("gpu")) || (system === "macOS arm64" ? "apple" : "");
  const name = settle("package", now.get("package"));
  document.title = document.querySelector("h1").textContent = `${name} wheels`;
  document.querySelector("#summary").textContent = data.summaries[name];
  const offers = data.offers.filter((offer) => offer.package === name);
  const labels = new Map(offers.map((offer) => [offer.label, offer.title]));
  const label = list("backend", [...labels].sort(), now.get("backend"));
  const release = list("version", new Map(offers.map((own) => [own.release, own.release])), now.get("version"));

  const facts = { system, ...(gpu && { gpu }) };
  const asked = optionsOf(offers, facts, true).flatMap((option) => option.conditions);
  for (const select of questions) {
    const value = now.get(select.name) ?? "";
    // A shared link may have the very version, where the list has only ranges.
    if (settle(select.name, value) !== value && /^\w[\w.]{0,15}$/.test(value)) {
      select.add(new Option(value, value, false, true));
    }
    if (select.value) facts[select.name] = select.value;
    select.closest(".question").hidden = !asked.some((condition) => condition.fact === select.name);
  }
  document.querySelector("#finding").hidden = Boolean(gpu);

  const found = system && offers.length
    ? choose(offers, facts, release, label)
    : { tone: "doubt", reasons: ["Choose the system that you will install on."] };
  const paragraph = (textContent) => Object.assign(document.createElement("p"), { textContent });
  answer.className = found.tone;
  answer.replaceChildren(...found.reasons.map(paragraph));
  sections.forEach((section, index) => {
    section.hidden = data.offers[index] !== found.offer;
    if (!section.hidden) section.querySelectorAll(".command code").forEach(layOut);
  });
}

// Puts this page's address into a command, and lets its lines break only between words.
function layOut(code) {
  if (code.children.length) return;
  let text = code.textContent;
  if (location.protocol.startsWith("http")) {
    // A shell must find nothing special in the address.
    const escape = (letter) => "%" + letter.charCodeAt(0).toString(16);
    const path = new URL(".", location).pathname.replace(/[^\w/%.~-]/g, escape);
    text = text.replaceAll(document.body.dataset.index.replace(/\/*$/, "/"), location.origin + path);
  }
  const word = (textContent) => Object.assign(document.createElement("span"), { textContent });
  code.replaceChildren(...text.split(/(\s+)/).map((part) => (part.trim() ? word(part) : part)));
}

async function copy(button) {
  const code = button.parentNode.querySelector("code");
  const told = button.parentNode.querySelector("output");
  try {
    await navigator.clipboard.writeText(code.textContent);
    told.value = "Copied.";
  } catch {
    // The browser may refuse, and a page that is not served over HTTPS has no clipboard.
    getSelection().selectAllChildren(code);
    told.value = "The browser did not allow that. The text is selected for you to copy.";
  }
}

document.querySelector("main").addEventListener("click", ({ target }) => {
  if (!target.matches(".command button")) return;
  for (const told of document.querySelectorAll(".command output")) told.value = "";
  copy(target);
});
search.addEventListener("input", () => {
  const architecture = architectureNamed(search.value);
  choice("gpu", architecture, true);
  const isUnknown = search.value.trim() && !architecture;
  document.querySelector("#unlisted").textContent = isUnknown
    ? "No card of that name is known. Choose its family, or Another GPU."
    : "";
});
form.addEventListener("change", ({ target }) => {
  if (target.name === "gpu") search.value = document.querySelector("#unlisted").textContent = "";
  if (target.name) choice(target.name, target.value);
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", () => {
  search.value = document.querySelector("#unlisted").textContent = "";
  isTyping = false;
  show();
});
document.body.classList.add("scripted");
show();
