// Draws rows, questions and progress. Users' text enters the page only as text nodes.
"use strict";

const SHORT_TEXT_CHARACTERS = 240;
const FEW_VALUES = 12;
const OTHER = { name: "other", title: "other", description: "None of the classes" };
// The server sends these, and again whenever someone has added one. "other" is not among them.
let classes = [];

const byId = (id) => document.getElementById(id);
const classOf = (name) => [...classes, OTHER].find((option) => option.name === name);
const titleOf = (name) => classOf(name)?.title ?? name;
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A screen reader would announce a live region again if it were given the same text.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// The elements that show a row. Its pictures start to load here, before they are on the page.
function drawRow({ pictures, texts, values, more }, address) {
  const parts = [];
  if (pictures.length) {
    const images = pictures.map(({ column, path }) => {
      const alt = `The picture in column ${column}`;
      const image = element("img", { alt, src: address(path), tabindex: 0, title: "Click to enlarge" });
      image.addEventListener("click", () => zoom(image));
      image.addEventListener("keydown", ({ key }) => key === "Enter" && zoom(image));
      image.addEventListener("error", () => (image.alt = `${alt} cannot be shown.`));
      image.addEventListener("load", () => (image.alt = alt));
      return image;
    });
    parts.push(element("div", { class: "pictures" }, ...images));
  }
  for (const { column, text } of texts) {
    const isShort = text.length <= SHORT_TEXT_CHARACTERS && !text.includes("\n");
    const heading = texts.length > 1 || values.length ? [element("h3", {}, column)] : [];
    const body = element("p", { dir: "auto" }, text);
    parts.push(element("div", { class: isShort ? "text short" : "text" }, ...heading, body));
  }
  if (values.length) {
    const pairs = values.map(({ column, text }) =>
      element("div", {}, element("dt", {}, column), element("dd", {}, text || "–")),
    );
    parts.push(element("dl", { class: values.length > FEW_VALUES ? "many" : "" }, ...pairs));
  }
  if (more) parts.push(element("p", { class: "note" }, `And ${counted(more, "more column")}.`));
  return parts.length ? parts : [element("p", { class: "empty" }, "This row is empty.")];
}

function zoom(image) {
  byId("zoom").firstChild.src = image.src;
  byId("zoom").showModal();
}

function showQuestion(question, row) {
  byId("item").replaceChildren(...row);
  byId("item").scrollTop = 0;
  byId("question").replaceChildren("Is this ", element("em", {}, titleOf(question.class)), "?");
  setText("description", classOf(question.class)?.description ?? "");
}

// A picture may have been asked for while the connection was lost.
function retryPictures() {
  for (const image of byId("item").querySelectorAll("img")) {
    if (image.complete && !image.naturalWidth) image.src = image.getAttribute("src");
  }
}

function showNoQuestion(hasCompany) {
  const text = hasCompany
    ? "The last questions are with the others. If one comes free, it will appear here."
    : "Stop the command with Ctrl-C. It then prints how to train the classifier.";
  if (byId("item").textContent !== text) byId("item").replaceChildren(element("p", { class: "empty" }, text));
  setText("question", "Nothing is left to ask");
  setText("description", "");
}

function showProgress({ answers, accuracy, audits, precision, missing, advice, others }) {
  setText("count", answers.toLocaleString("en"));
  const names = others.map((name) => name || "someone without a name");
  setText("people", names.length ? `Also answering: ${names.join(", ")}` : "");
  byId("name").classList.toggle("wanted", names.length > 0 && !byId("name").value.trim());

  setText("accuracy", accuracy ? percent(accuracy.value) : "–");
  setText(
    "accuracy-note",
    accuracy
      ? `95% interval ${Math.floor(100 * accuracy.low)}% to ${Math.ceil(100 * accuracy.high)}%, from the latest ${counted(audits, "audit")}`
      : "Too few audits so far. An audit is a question that checks the model's guess for a random row.",
  );
  byId("interval").hidden = byId("point").hidden = !accuracy;
  if (accuracy) {
    byId("interval").style.left = percent(accuracy.low);
    byId("interval").style.width = percent(accuracy.high - accuracy.low);
    byId("point").style.left = percent(accuracy.value);
  }
  setText("precision", precision.map(([name, text]) => `Precision of ${titleOf(name)}: ${text}.`).join(" "));
  setText("advice", advice);

  const found = classes.length - missing.length;
  setText("found", `${found} of ${classes.length}`);
  byId("found-share").style.width = percent(found / classes.length);
  setText("missing-note", missing.length ? "Not yet found. Name one if you see it:" : "Every class has an example.");
  const titles = missing.map(titleOf);
  if (byId("missing").textContent !== titles.join("")) {
    byId("missing").replaceChildren(...titles.map((title) => element("li", {}, title)));
  }
}
