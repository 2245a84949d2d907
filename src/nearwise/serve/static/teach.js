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

/** Returns the function that asks a question, or a doubt. `onStatus` hears what each turn says. */
export function startTeach(about, onStatus) {
  let [turn, isBusy, buttons, areDoubts] = [null, false, new Map(), false];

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
    if (option === UNDO) return take(`answers/${linesOf(turn.status)}`, "DELETE");
    return take(`answers?doubts=${areDoubts}`, "POST", {
      ids: turn.question.map((row) => row.id),
      answer: option.answer,
    });
  }

  function show(next) {
    const { question, status } = (turn = next);
    const replies = REPLIES[question.length] ?? REPLIES[2];
    byId("prompt").textContent = promptFor(question.length, about, areDoubts);
    byId("kinds").hidden = status.kinds.length < 2;
    choose(
      byId("kinds"),
      (option) => (option.dataset.kind === "triplets") === (question.length === 3),
    );
    fill(byId("question"), questionView(turn, about));
    buttons = new Map(
      [...replies, SKIP, UNDO].map((option) => {
        const attributes = {
          class: replies.includes(option) ? "primary" : "",
          "data-key": option.label,
          click: () => reply(option),
        };
        const button = html("button", attributes, option.label, html("kbd", {}, option.keys[0]));
        button.disabled = option === UNDO ? !linesOf(status) : !question.length;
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
  byId("sources").hidden = !about.matches;
  return (wantsDoubts) => {
    if (wantsDoubts !== areDoubts) [turn, areDoubts] = [null, wantsDoubts];
    choose(byId("sources"), (link) => link.hash.endsWith("doubts") === areDoubts);
    return turn ?? take(areDoubts ? "question?kind=doubts" : "question");
  };
}

const linesOf = (status) => status.n_answers + status.n_skipped;

function promptFor(count, about, areDoubts) {
  if (count === 3) return "Which of the two is nearer to this one?";
  if (count === 2)
    return about.matches ? "Are these the same thing?" : "Are these of the same kind?";
  return areDoubts ? "No doubtful entity is left." : "There are no more questions.";
}
