// Talks to the server: one request at a time, each repeated until it gets through.
// Every request may be repeated safely, because an answer is known by its question's ticket.
"use strict";

const RETRY_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 15000;
const LOST =
  "The connection is lost. Trying again… If the command has stopped, start it again. " +
  "If it then prints another address, open that one.";

// The server read the request and will never accept it.
class Refusal extends Error {}

class Connection {
  #token = new URLSearchParams(location.search).get("token");
  #queue = Promise.resolve();
  #onTrouble;

  // `onTrouble` is given a sentence when a request fails, and "" when one succeeds.
  constructor(onTrouble) {
    this.#onTrouble = onTrouble;
  }

  address(path) {
    return `${path}?token=${encodeURIComponent(this.#token)}`;
  }

  // Resolves to the server's reply. Without `retry`, a failure resolves to null.
  send(method, path, body, { retry }) {
    const reply = this.#queue.then(async () => {
      for (;;) {
        const result = await this.#attempt(method, path, body);
        if (result || !retry) return result;
        await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
      }
    });
    this.#queue = reply.catch(() => {});
    return reply;
  }

  async #attempt(method, path, body) {
    let response, reply;
    try {
      response = await fetch(this.address(path), {
        method,
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
      });
      reply = await response.json();
    } catch {
      this.#onTrouble(LOST);
      return null;
    }
    if (response.status === 422) throw new Refusal(reply.error);
    // Another program may have taken the port.
    const isOurs = response.ok ? reply?.job : response.status === 503;
    this.#onTrouble(isOurs ? (reply.error ?? "") : LOST);
    return isOurs && response.ok ? reply : null;
  }
}
