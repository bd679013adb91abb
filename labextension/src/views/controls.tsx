/**
 * Components and hooks that the sections share. Text from hosts and servers is rendered only as a
 * React child, so it is never interpreted as HTML.
 */

import { Clipboard, showErrorMessage } from '@jupyterlab/apputils';
import { Button } from '@jupyterlab/ui-components';
import { UUID } from '@lumino/coreutils';
import React, {
  cloneElement,
  DependencyList,
  ReactElement,
  ReactNode,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from 'react';

import { SETTLING_MS } from '../guard';

const POLLING_MS = 2000;
const COPIED_MS = 2000;

/** Run an action that the user asked for, and show an error dialog if it fails. */
export async function attempt(title: string, work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    void showErrorMessage(title, (error as Error).message);
  }
}

/** Return the latest value or error of `load`, which runs again when `dependencies` change. */
export function useAnswer<T>(load: () => Promise<T>, dependencies: DependencyList) {
  const [answer, setAnswer] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    let wanted = true;
    load().then(
      value => wanted && setAnswer({ value }),
      (error: Error) => wanted && setAnswer({ error: error.message }),
    );
    return () => {
      wanted = false;
    };
  }, dependencies);
  return answer;
}

/** Return a counter that increases every POLLING_MS, as a dependency that makes a view reload. */
export function usePolling(): number {
  const [count, setCount] = useState(0);
  useEffect(() => {
    const timer = window.setInterval(() => setCount(count => count + 1), POLLING_MS);
    return () => window.clearInterval(timer);
  }, []);
  return count;
}

/**
 * Like `attempt`, but ignore a run during an earlier run, or a quick repeat of the same `input`.
 */
function useSingleAttempt(title: string) {
  const [busy, setBusy] = useState(false);
  const last = useRef({ running: false, input: '', time: -Infinity });
  const run = async (work: () => unknown, input = '') => {
    const previous = last.current;
    const time = performance.now();
    if (previous.running || (input === previous.input && time < previous.time + SETTLING_MS)) {
      return;
    }
    last.current = { running: true, input, time };
    setBusy(true);
    await attempt(title, work);
    last.current.running = false;
    setBusy(false);
  };
  return { busy, run };
}

interface ActionProps {
  label: string;
  subject?: string;
  run: () => unknown;
}

/** A button. While busy it is only `aria-disabled`, because `disabled` would drop the focus. */
export function Action({ label, subject, run: work }: ActionProps) {
  const name = [label, subject].join(' ').trim();
  const { busy, run } = useSingleAttempt(`${name} failed`);
  const pressed = useRef<Element>();
  // Many actions remove their own button. The section then takes the focus.
  useLayoutEffect(
    () => () => {
      if (pressed.current === document.activeElement) {
        pressed.current.closest<HTMLElement>('.jp-mcp-section')?.focus({ preventScroll: true });
      }
    },
    [],
  );
  return (
    <Button
      small
      className="jp-mcp-action"
      aria-label={name}
      title={name}
      aria-disabled={busy}
      onClick={event => {
        pressed.current = event.currentTarget;
        void run(work);
      }}
    >
      {label}
    </Button>
  );
}

export function Copy({ subject, text }: { subject: string; text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => {
    Clipboard.copyToSystem(text);
    setCopied(true);
    window.setTimeout(() => setCopied(false), COPIED_MS);
  };
  return (
    <span className="jp-mcp-copy" aria-live="polite">
      <Action label={copied ? 'Copied' : 'Copy'} subject={subject} run={copy} />
    </span>
  );
}

export function Note(props: { children: ReactNode }) {
  return props.children ? <p className="jp-mcp-note">{props.children}</p> : null;
}

/** The body of a dialog. */
export function Paragraphs({ texts }: { texts: string[] }) {
  return (
    <div className="jp-mcp-paragraphs">
      {texts.map((text, index) => (
        <p key={index}>{text}</p>
      ))}
    </div>
  );
}

export function Text(props: { children: string }) {
  return <pre className="jp-mcp-text">{props.children}</pre>;
}

interface RowProps {
  name: string;
  detail?: string;
  end?: ReactNode;
  /** Whether the row starts expanded, and takes the focus unless the user has moved it. */
  isNew?: boolean;
  /** The row's details, which are mounted only while the row is expanded. */
  children?: ReactNode;
}

export function Row({ name, detail, end, isNew = false, children }: RowProps) {
  const [open, setOpen] = useState(isNew);
  const row = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (isNew && document.activeElement?.matches('.jp-mcp-section')) {
      row.current!.scrollIntoView({ block: 'nearest' });
      row.current!.querySelector<HTMLElement>('form :is(input, select, textarea, button)')?.focus();
    }
  }, []);
  const label = (
    <>
      <span className="jp-mcp-name">{name}</span>
      <span className="jp-mcp-detail" title={detail}>
        {detail}
      </span>
    </>
  );
  return (
    <li className="jp-mcp-row" ref={row}>
      <div className="jp-mcp-line">
        {children ? (
          <button className="jp-mcp-label" aria-expanded={open} onClick={() => setOpen(!open)}>
            {label}
          </button>
        ) : (
          <span className="jp-mcp-label">{label}</span>
        )}
        {end}
      </div>
      {open && children && <div className="jp-mcp-body">{children}</div>}
    </li>
  );
}

export function Group(props: { title: string; note?: string; children: ReactNode[] }) {
  return props.children.length ? (
    <>
      <h4 className="jp-mcp-heading">{props.title}</h4>
      <Note>{props.note}</Note>
      <ul aria-label={props.title}>{props.children}</ul>
    </>
  ) : null;
}

/** A labelled input, with a hint below it. */
export function Field(props: { label: string; hint?: string; children: ReactElement }) {
  const [id] = useState(UUID.uuid4); // React's own ids repeat from one section to the next
  return (
    <div className="jp-mcp-field">
      <label className="jp-mcp-name" htmlFor={id}>
        {props.label}
      </label>
      {cloneElement(props.children, { id, 'aria-describedby': props.hint && `${id}hint` })}
      {props.hint && (
        <span className="jp-mcp-hint" id={`${id}hint`}>
          {props.hint}
        </span>
      )}
    </div>
  );
}

/** A form that Enter submits. `run` gets a function that returns a field's text by name. */
export function Form(props: {
  label: string;
  run: (field: (name: string) => string) => Promise<void>;
  children: ReactNode;
}) {
  const { busy, run } = useSingleAttempt(`${props.label} failed`);
  const submit = (form: HTMLFormElement) => {
    const data = new FormData(form);
    const input = JSON.stringify(Array.from(data as unknown as Iterable<unknown>));
    return run(() => props.run(name => data.get(name) as string), input);
  };
  return (
    <form
      onSubmit={event => {
        event.preventDefault();
        void submit(event.currentTarget);
      }}
    >
      {props.children}
      <Button small type="submit" className="jp-mcp-action jp-mod-accept" aria-disabled={busy}>
        {props.label}
      </Button>
    </form>
  );
}

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export function formatTime(seconds: number): string {
  return TIME_FORMAT.format(seconds * 1000);
}
