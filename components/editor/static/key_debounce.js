// @ts-check
// Detects unintended key presses. The state is global because a queue replaces its editor between two presses.

const DOUBLE_PRESS_MS = 500;

let previous = { name: "", timeStamp: -Infinity };

/**
 * Record a command's key press, and return whether it directly follows a press of the same key.
 * @param {string} name The key combination, such as "Mod+Enter".
 * @param {number} timeStamp The time of the keydown event, in milliseconds.
 */
export function recordKeyPress(name, timeStamp) {
  const isDoublePress = name === previous.name && timeStamp - previous.timeStamp < DOUBLE_PRESS_MS;
  if (!isDoublePress) previous = { name, timeStamp };
  return isDoublePress;
}

/**
 * Stop a held Enter from clicking each button that receives the focus.
 * @param {KeyboardEvent} event
 */
export function preventRepeatedEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}
