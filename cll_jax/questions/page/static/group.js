// The offer to name a group of rows that were answered "other".
"use strict";

class GroupOffer {
  #members = [];
  #shown = [];
  #dismissed = new Set();
  #address;

  // `onName` is given the name, and the members that are still ticked.
  constructor(address, onName) {
    this.#address = address;
    byId("see-group").addEventListener("click", () => this.#open());
    byId("dismiss-group").addEventListener("click", () => this.#dismiss());
    byId("group").firstElementChild.addEventListener("submit", () => {
      const boxes = byId("members").querySelectorAll("input");
      const ticked = this.#shown.filter((_, index) => boxes[index].checked);
      this.#dismiss();
      onName(byId("group-name").value.trim(), ticked);
    });
  }

  // A group that has been dealt with is not offered again when it gains or loses a row.
  update(members) {
    this.#members = members;
    const seen = members.filter(({ id }) => this.#dismissed.has(id));
    byId("offer").hidden = 2 * seen.length >= members.length;
  }

  // The dialog keeps these rows, whatever the server offers while it is open.
  #open() {
    if (byId("offer").hidden) return;
    this.#shown = this.#members;
    const lines = this.#shown.map(({ row }) => {
      const box = element("input", { type: "checkbox", checked: "" });
      box.addEventListener("change", () => {
        byId("add-group").disabled = !byId("members").querySelector(":checked");
      });
      return element("label", {}, box, element("div", {}, ...drawRow(row, this.#address)));
    });
    byId("members").replaceChildren(...lines);
    byId("group-name").value = "";
    byId("add-group").disabled = false;
    byId("group").showModal();
  }

  #dismiss() {
    for (const { id } of this.#shown) this.#dismissed.add(id);
    byId("group").close();
    this.update(this.#members);
  }
}
