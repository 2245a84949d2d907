// Questions, answered from the keyboard or by touch.
import { action, api } from "./api.js";
import { byId, choose, fill, html } from "./dom.js";
import { questionView } from "./question.js";

const REPLIES = {
  2: [
    { answer: "same", label: "Same", keys: ["Y", "ArrowLeft"] },
    { answer: "different", label: "Different", keys: ["N", "ArrowRight"] },
  ],
  3: [
    { answer: "first", label: "First", keys: ["1", "ArrowLeft"] },
    { answer: "second", label: "Second", keys: ["2", "ArrowRight"] },
  ],
};
const SKIP = { answer: "skip", label: "Skip", keys: ["S", "ArrowDown"] };
const UNDO = { label: "Undo", keys: ["U", "Backspace"] };

/** Returns the function that asks a question. `onStatus` hears what each turn says. */
export function startTeach(about, onStatus) {
  let [turn, isBusy, buttons] = [null, false, new Map()];

  // A key that is pressed before the next question shows must not answer it unseen.
  const take = action(async (...request) => {
    if (isBusy) return;
    isBusy = true;
    try {
      show(await api(...request));
    } finally {
      isBusy = false;
    }
  });

  function reply(option) {
    if (option === UNDO) return take(`answers/${turn.status.n_answers}`, "DELETE");
    return take("answers", "POST", {
      ids: turn.question.map((row) => row.id),
      answer: option.answer,
    });
  }

  function show(next) {
    const { question, status } = (turn = next);
    const replies = REPLIES[question.length] ?? REPLIES[2];
    byId("prompt").textContent = promptFor(question.length, about);
    byId("kinds").hidden = status.kinds.length < 2;
    choose(
      byId("kinds"),
      (option) => (option.dataset.kind === "triplets") === (question.length === 3),
    );
    fill(byId("question"), questionView(question, about));
    buttons = new Map(
      [...replies, SKIP, UNDO].map((option) => {
        const attributes = {
          class: replies.includes(option) ? "primary" : "",
          click: () => reply(option),
        };
        const button = html("button", attributes, option.label, html("kbd", {}, option.keys[0]));
        button.disabled = option === UNDO ? !status.n_answers : !question.length;
        return [option, button];
      }),
    );
    fill(byId("replies"), [...buttons.values()]);
    onStatus(status);
  }

  document.addEventListener("keydown", (event) => {
    if (byId("teach-view").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey)
      return;
    for (const [{ keys }, button] of buttons) {
      if (keys.includes(event.key) || keys.includes(event.key.toUpperCase())) {
        event.preventDefault();
        button.click();
      }
    }
  });
  byId("kinds").onclick = ({ target }) =>
    target.dataset.kind && take(`question?kind=${target.dataset.kind}`);
  byId("saved").textContent = `Each answer is saved at once, in ${about.answers_file}.`;
  return () => turn ?? take("question");
}

function promptFor(count, about) {
  if (count === 3) return "Which of the two is nearer to this one?";
  if (count === 2) return about.matches ? "Are these the same thing?" : "Are these of the same kind?";
  return "There are no more questions.";
}
