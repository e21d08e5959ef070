// Elements are built from nodes and text, never from HTML, so that users' text stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Leaves equal content alone, so that a poll does not undo the user's selection. */
export function fill(parent, ...children) {
  const next = parent.cloneNode();
  next.append(...children);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

/** `colour` is an outcome or a source, each of which has a variable in page.css. */
export function swatch(colour, hatched = false) {
  const made = element("span", { className: hatched ? "swatch hatched" : "swatch" });
  made.style.setProperty("--colour", `var(--${colour})`);
  return made;
}

/** An event handler that shows what `action` throws in the element `errorId`. */
export const reportingTo = (errorId, action) => async (event) => {
  event.preventDefault();
  fill(byId(errorId));
  try {
    await action();
  } catch (error) {
    fill(byId(errorId), error.message);
  }
};
