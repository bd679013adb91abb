/**
 * Asks the user to approve a change to shared data, when the host does not support elicitation.
 *
 * This is not a JupyterLab dialog, because those take the keyboard focus: keys that were meant for
 * a cell would be lost, or would answer the question. Only a click or SHORTCUT gives it the focus.
 */

import '../style/approval.css';
import { element } from './app/dom';
import { isRepeat, SETTLING_MS } from './guard';

const SHORTCUT = 'Shift+F8'; // types no character in any keyboard layout
const READING_MS = 2 * SETTLING_MS;

let lastInQueue: Promise<unknown> = Promise.resolve();

/** Queue a question behind any that are open, and resolve to true if the user approves it. */
export function approve({ message }: { message: string }, cancelled: AbortSignal) {
  const answer = lastInQueue.then(() => !cancelled.aborted && ask(message, cancelled));
  lastInQueue = answer.catch(() => false);
  return answer;
}

async function ask(message: string, cancelled: AbortSignal): Promise<boolean> {
  const { dialog, details, buttons } = buildDialog(message);
  const closed = new AbortController();
  const untilClosed = { signal: closed.signal, capture: true };
  const isSettled = enableAfterDelay(dialog, buttons, untilClosed);
  const returnFocus = manageFocus(dialog, [details, ...buttons], untilClosed);
  document.body.append(dialog);

  const approved = await new Promise<boolean>(resolve => {
    cancelled.addEventListener('abort', () => resolve(false), untilClosed);
    for (const button of buttons) {
      button.onmousedown = event => event.preventDefault(); // the cursor stays in its cell
      button.onkeydown = event => {
        if (isRepeat(event)) {
          event.preventDefault();
        }
      };
      button.onclick = event => {
        if (isSettled() && !isRepeat(event)) {
          resolve(button.value === 'Approve');
        }
      };
    }
  });
  closed.abort();
  returnFocus();
  dialog.remove();
  return approved;
}

function buildDialog(message: string) {
  const [heading = '', ...rest] = message.split('\n\n');
  const dialog = element('div', { className: 'jp-mcp-approval jp-ThemedContainer' });
  dialog.setAttribute('role', 'dialog');
  dialog.setAttribute('aria-label', 'Approve a change');
  const title = element('p', { className: 'jp-mcp-approval-title' }, heading);
  title.setAttribute('role', 'alert'); // screen readers announce it, though it has no focus
  const details = element('pre', { className: 'jp-mcp-approval-details' }, rest.join('\n\n'));
  const buttons = Object.entries({ Decline: 'reject', Approve: 'warn' }).map(([label, style]) =>
    element('button', { className: `jp-mod-styled jp-mod-${style}`, value: label }, label),
  );
  const footer = element('div', { className: 'jp-mcp-approval-footer' });
  footer.append(element('span', {}, `${SHORTCUT} moves the keyboard here.`), ...buttons);
  dialog.append(title, details, footer);
  return { dialog, details, buttons };
}

/**
 * Disable the buttons until the question has been visible for READING_MS without a click, so that
 * clicks or Enters that began before the question appeared never answer it. Return a function that
 * tells whether the buttons are enabled.
 */
function enableAfterDelay(
  dialog: HTMLElement,
  buttons: HTMLElement[],
  options: AddEventListenerOptions,
) {
  let settled = false;
  let timer: number | undefined;
  const set = (value: boolean) => {
    settled = value;
    buttons.forEach(button => button.setAttribute('aria-disabled', String(!value)));
  };
  const restart = () => {
    set(false);
    window.clearTimeout(timer);
    timer = window.setTimeout(() => set(!document.hidden), READING_MS);
  };
  const restartIfEarly = () => {
    if (!settled) {
      restart();
    }
  };
  for (const type of ['pointerdown', 'click']) {
    dialog.addEventListener(type, restartIfEarly, options);
  }
  document.addEventListener('visibilitychange', restart, options);
  restart();
  return () => settled;
}

/**
 * Keep the elements `stops` out of the page's tab order. SHORTCUT moves the focus to the first of
 * them, Tab cycles through them, and Escape returns the focus to the element that had it before.
 * Return a function that also returns the focus.
 */
function manageFocus(dialog: HTMLElement, stops: HTMLElement[], options: AddEventListenerOptions) {
  let previousFocus: HTMLElement | null = null;
  const hasFocus = () => dialog.contains(document.activeElement);
  const returnFocus = () => {
    if (hasFocus()) {
      previousFocus?.focus();
    }
  };
  const rememberPreviousFocus = ({ relatedTarget }: FocusEvent) => {
    if (relatedTarget instanceof HTMLElement && !dialog.contains(relatedTarget)) {
      previousFocus = relatedTarget;
    }
  };
  const moveFocus = (event: KeyboardEvent) => {
    if (`${event.shiftKey ? 'Shift+' : ''}${event.key}` === SHORTCUT) {
      stops[0]?.focus();
    } else if (event.key === 'Tab' && hasFocus()) {
      const place = stops.indexOf(document.activeElement as HTMLElement);
      stops.at((place + (event.shiftKey ? -1 : 1)) % stops.length)?.focus();
    } else if (event.key === 'Escape' && hasFocus()) {
      returnFocus();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  };
  stops.forEach(stop => (stop.tabIndex = -1));
  dialog.addEventListener('focusin', rememberPreviousFocus, options);
  window.addEventListener('keydown', moveFocus, options);
  return returnFocus;
}
