// Where the page hands over: to one document's workbench, or to a task's queue.

import { outbox, workOf } from "./outbox.js";
import { Queue } from "./queue.js";
import { RefusedPanel } from "./refused_panel.js";
import { Workbench } from "./workbench.js";

let [key, mounted, panel] = [];

/** Called by the page at every rerun. What is mounted stays as it is for as long as its document or task does. */
export function mount({ parentElement, data, setTriggerValue, setStateValue }) {
  outbox.connect(data.workspace, data.annotator, data.token);
  if (panel?.element.parentNode !== parentElement || panel.annotator !== data.annotator) {
    panel?.close();
    panel = new RefusedPanel(parentElement, data.annotator);
  }
  if (!data.task && !data.view) {
    mounted?.close();
    [key, mounted] = [];
    return;
  }
  const wanted = JSON.stringify([data.workspace, data.annotator, data.task?.desk ?? workOf(data.view)]);
  if (key !== wanted || mounted.element.parentNode !== parentElement) {
    mounted?.close();
    [key, mounted] = [wanted, data.task ? new Queue(parentElement, data) : new Workbench(parentElement, data)];
    document.querySelector("[data-testid=stMain]")?.scrollTo(0, 0); // it may have been opened from far down a list
  }
  if (!data.task) mounted.update(data, { setTriggerValue, setStateValue });
}
