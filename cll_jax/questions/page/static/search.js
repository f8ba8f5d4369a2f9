// The box in which a person names the right class. It follows ARIA's pattern for a combobox.
"use strict";

class ClassSearch {
  #input;
  #list;
  #classes;
  #onPick;
  #matches = [];
  #active = -1;

  // `classes` gives the options, each with a `name`, a `title` and a `description`. `onPick` is given
  // one of them or one that `isNew`, and whether it was clicked.
  constructor(input, list, classes, onPick) {
    this.#input = input;
    this.#list = list;
    this.#classes = classes;
    this.#onPick = onPick;
    input.addEventListener("focus", () => this.#open());
    input.addEventListener("input", () => this.#open());
    input.addEventListener("blur", () => this.#close());
    input.addEventListener("keydown", (event) => this.#onKey(event));
    // The input must keep the focus, or the list would close before the click arrives.
    list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  static #plain(text) {
    return text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase().trim();
  }

  // The place of a class among the matches, where less is better, or -1 if it does not match.
  static #rank(option, typed) {
    const query = ClassSearch.#plain(typed);
    const title = ClassSearch.#plain(option.title);
    const hasWords = (text) => query.split(/\s+/).every((word) => text.includes(word));
    return [
      option.title === typed.trim(),
      title === query,
      title.startsWith(query),
      hasWords(title),
      hasWords(`${title} ${ClassSearch.#plain(option.description)}`),
    ].indexOf(true);
  }

  #open() {
    const typed = this.#input.value;
    this.#matches = this.#classes()
      .map((option) => ({ option, rank: ClassSearch.#rank(option, typed) }))
      .filter(({ rank }) => rank >= 0)
      .sort((a, b) => a.rank - b.rank)
      .map(({ option }) => option);
    const found = this.#matches.length;
    const name = typed.trim();
    if (name && !(found && ClassSearch.#plain(this.#matches[0].title) === ClassSearch.#plain(name))) {
      this.#matches.push({ name, title: `Add “${name}” as a new class`, isNew: true });
    }
    const lines = this.#matches.map((option, index) => {
      const line = element("li", { id: `match-${index}`, role: "option" }, option.title);
      if (option.description) line.append(element("small", {}, option.description));
      line.addEventListener("click", () => this.#pick(index, true));
      return line;
    });
    this.#list.replaceChildren(...lines);
    this.#list.hidden = false;
    this.#input.setAttribute("aria-expanded", "true");
    // Enter must not name whichever class comes first in an empty box, nor make a class of a typo.
    this.#activate(name && found ? 0 : -1);
  }

  #close() {
    this.#input.value = "";
    this.#list.hidden = true;
    this.#input.setAttribute("aria-expanded", "false");
    this.#activate(-1);
  }

  #activate(index) {
    this.#active = index;
    [...this.#list.children].forEach((line, i) => line.setAttribute("aria-selected", i === index));
    const line = this.#list.children[index];
    this.#input.setAttribute("aria-activedescendant", line?.id ?? "");
    line?.scrollIntoView({ block: "nearest" });
  }

  #pick(index, isClick = false) {
    this.#input.blur();
    this.#onPick(this.#matches[index], isClick);
  }

  #onKey(event) {
    const count = this.#matches.length;
    if (event.isComposing) return;
    if (event.key === "Escape") this.#input.blur();
    else if (event.key === "Enter" && this.#active >= 0) this.#pick(this.#active);
    else if (event.key === "ArrowDown" && count) this.#activate((this.#active + 1) % count);
    else if (event.key === "ArrowUp" && count) this.#activate((this.#active > 0 ? this.#active : count) - 1);
    else return;
    event.preventDefault();
  }
}
