// Answering. The server deals this page a hand of questions, of which the first is shown.
// The page moves on only when the server has said that the answer is on disk.
"use strict";

const HEARTBEAT_MILLISECONDS = 2000;
// When a question changes without an answer, a key that was meant for the old one is ignored.
const SETTLE_MILLISECONDS = 700;
const DOUBLE_CLICK_MILLISECONDS = 300;
const UNDO_DEPTH = 500;
const KEYS = { y: "yes", n: "no", o: "other", s: "skip", u: "undo", g: "see-group" };
const ANSWERS = ["yes", "no", "other", "skip"];

// A reloaded or duplicated tab is a new seat, so that two tabs never share a hand.
const seat = crypto.getRandomValues(new Uint32Array(2)).join("-");
const token = new URLSearchParams(location.search).get("token");
const [DONE, UNSENT] = [`done ${token}`, `unsent ${token} `];
const connection = new Connection(showTrouble);
const address = (path) => connection.address(path);
const offer = new GroupOffer(address, nameGroup);

// This tab's answers, oldest first, each with its `ticket` and a `summary`.
const done = JSON.parse(sessionStorage.getItem(DONE) ?? "[]");
// The drawn row of each question in the hand, by ticket.
let rows = new Map();
// Names the list of classes that this page has.
let job = "";
let current = null;
let isSaving = false;
let isSyncing = false;
let settledAt = 0;
let clickedAt = 0;
// What the last undo took back, until the next answer.
let undone = null;

function person() {
  return { seat, job, annotator: byId("name").value };
}

function showTrouble(text) {
  setText("trouble", text && isSaving ? `${text} Your last step is kept until it is saved.` : text);
  enableControls();
}

function enableControls() {
  // An ordinary save is so quick that disabling the buttons would only make them flicker.
  const isStuck = isSaving && byId("trouble").textContent !== "";
  for (const id of [...ANSWERS, "search"]) byId(id).disabled = !current || isStuck;
  byId("undo").disabled = !done.length || isStuck;
  byId("card").setAttribute("aria-busy", isSaving);
}

function show({ questions, group, ...progress }) {
  job = progress.job;
  classes = progress.classes ?? classes;
  offer.update(group);
  rows = new Map(questions.map((q) => [q.ticket, rows.get(q.ticket) ?? drawRow(q.row, address)]));
  const next = questions[0] ?? null;
  if (next && next.ticket !== current?.ticket) {
    showQuestion(next, rows.get(next.ticket));
  } else if (!next) {
    showNoQuestion(progress.others.length > 0);
  }
  current = next;
  retryPictures();
  showProgress(progress);
  setText("last", undone ? `Undone. ${undone}` : done.length ? `Saved. ${done.at(-1).summary}` : "");
  enableControls();
}

// Keeps the seat, tops up the hand, and brings news of the others.
async function sync() {
  if (isSyncing || isSaving) return;
  isSyncing = true;
  try {
    const reply = await connection.send("POST", "api/hand", person(), { retry: false });
    if (!reply || isSaving) return;
    if (current && reply.questions[0]?.ticket !== current.ticket) {
      settledAt = performance.now() + SETTLE_MILLISECONDS;
      byId("search").blur();
    }
    show(reply);
  } finally {
    isSyncing = false;
  }
}

// Changes the sheet, however long that takes, and then calls `onSaved` and moves on.
// Resolves to false if the server refuses.
async function save(method, ticket, body, onSaved) {
  let isSaved = true;
  isSaving = true;
  showTrouble(byId("trouble").textContent);
  try {
    const reply = await connection.send(method, `api/answers/${ticket}`, body, { retry: true });
    onSaved();
    sessionStorage.setItem(DONE, JSON.stringify(done.slice(-UNDO_DEPTH)));
    isSaving = false;
    show(reply);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    isSaving = isSaved = false;
    alert(`This answer could not be saved. ${error.message}`);
  }
  localStorage.removeItem(UNSENT + ticket);
  sync();
  return isSaved;
}

// The browser keeps the answer meanwhile, so that it is sent even if this tab is closed first.
function deliver({ ticket, body, summary }) {
  localStorage.setItem(UNSENT + ticket, JSON.stringify({ ticket, body, summary }));
  return save("PUT", ticket, { ...body, seat, job }, () => {
    done.push({ ticket, summary });
    undone = null;
  });
}

// `said` has either an `answer`, or the class that is `named` and whether it `adds` that.
function answer(said) {
  if (!current || isSaving || performance.now() < settledAt) return;
  const { ticket, id, chosen, row } = current;
  const title = titleOf(said.named ?? current.class);
  const verdict = { no: `Not ${title}`, skip: "Skipped" }[said.answer] ?? `Is ${title}`;
  const summary = `${verdict}: ${row.texts[0]?.text.slice(0, 200) ?? id}`;
  const body = { ...person(), id, class: current.class, chosen, seen: classes.length, ...said };
  deliver({ ticket, body, summary });
}

// Each row gets an answer of its own, so that it is stored, sent again and undone like any other.
async function nameGroup(named, members) {
  for (const { row, ticket, ...question } of members) {
    const summary = `Is ${named}: ${row.texts[0]?.text.slice(0, 200) ?? question.id}`;
    const isSaved = await deliver({ ticket, body: { ...person(), ...question, named, adds: true }, summary });
    if (!isSaved) break;
  }
}

function undo() {
  if (!done.length || isSaving || performance.now() < settledAt) return;
  save("DELETE", done.at(-1).ticket, person(), () => (undone = done.pop().summary));
}

function onPick(option, isClick) {
  answer({ named: option.name, adds: option.isNew });
  // The list is gone, so the second half of a double click would land on a button.
  if (isClick) settledAt = performance.now() + SETTLE_MILLISECONDS;
  // From here, Tab leads to the answers, and not to Undo.
  byId("item").focus({ focusVisible: false });
}

// The second half of a double click must not answer a question that nobody has seen.
function onClick({ currentTarget, detail, timeStamp }) {
  if (detail > 1 && timeStamp - clickedAt < DOUBLE_CLICK_MILLISECONDS) return;
  clickedAt = timeStamp;
  answer(currentTarget.id === OTHER.name ? { named: OTHER.name } : { answer: currentTarget.id });
}

function onKey(event) {
  const isTyping = event.target instanceof HTMLInputElement;
  if (isTyping || document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  // A key that is held down answers once, even if it is Enter on a button.
  if (event.repeat) return event.key === "Enter" && event.preventDefault();
  // On a keyboard without Latin letters, the keys in the same places serve.
  const key = /^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "");
  if (key === "/") byId("search").focus();
  else if (Object.hasOwn(KEYS, key.toLowerCase())) byId(KEYS[key.toLowerCase()]).click();
  else return;
  event.preventDefault();
}

async function start() {
  const name = byId("name");
  name.value = sessionStorage.getItem("name") ?? localStorage.getItem("name") ?? "";
  name.addEventListener("input", () => {
    for (const storage of [sessionStorage, localStorage]) storage.setItem("name", name.value);
  });
  name.addEventListener("keydown", ({ key }) => ["Enter", "Escape"].includes(key) && name.blur());

  for (const id of ANSWERS) byId(id).addEventListener("click", onClick);
  // A click that is ignored must not move the focus either.
  addEventListener("mousedown", (event) => {
    if (event.target.closest("button") && performance.now() < settledAt) event.preventDefault();
  });
  byId("undo").addEventListener("click", undo);
  new ClassSearch(byId("search"), byId("matches"), () => [...classes, OTHER], onPick);
  byId("zoom").addEventListener("click", () => byId("zoom").close());
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => isSaving && event.preventDefault());
  addEventListener("pagehide", () => navigator.sendBeacon(connection.address(`api/leave/${seat}`)));

  const unsent = Object.entries(localStorage).filter(([key]) => key.startsWith(UNSENT));
  for (const [, stored] of unsent) await deliver(JSON.parse(stored));
  sync();
  setInterval(sync, HEARTBEAT_MILLISECONDS);
}

start();
