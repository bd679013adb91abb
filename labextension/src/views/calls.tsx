import React from 'react';

import { PANEL_HOST } from '../endpoint';
import { readStoppedCall } from '../kernel';
import { Call } from '../protocol';
import { Tab } from '../tab';
import { Action, formatTime, Note, Row, Text, useAnswer } from './controls';

/** The host names of calls that the user makes from inside Jupyter. */
const OWN_HOSTS = [PANEL_HOST, 'this notebook'];

/** The section that lists the latest calls. */
export function Calls({ tab, showHosts }: { tab: Tab; showHosts: () => void }) {
  const { calls = [], total = 0 } = tab.activity ?? {};
  const needsHost = tab.state?.hosts.every(({ name }) =>
    OWN_HOSTS.some(own => name.startsWith(own)),
  );
  return (
    <>
      {needsHost && (
        <div className="jp-mcp-next">
          <Note>No AI app has called yet.</Note>
          <Action label="Connect a host" run={showHosts} />
        </div>
      )}
      <ul aria-label="Calls">
        {calls.map(call => (
          <Row
            key={call.ref}
            name={call.name}
            detail={`${formatTime(call.started)} ${call.caller}`}
            end={<Outcome tab={tab} call={call} />}
          >
            <Details tab={tab} call={call} />
          </Row>
        ))}
      </ul>
      <Note>
        {total > calls.length
          ? `The latest ${calls.length} of ${total.toLocaleString()} calls.`
          : !total && !needsHost && 'No calls yet.'}
      </Note>
    </>
  );
}

function Outcome({ tab, call: { ref, name, outcome, seconds } }: { tab: Tab; call: Call }) {
  if (seconds === null) {
    return (
      <>
        <span className="jp-mcp-outcome">{outcome}</span>
        <Action label="Cancel" subject={name} run={() => tab.request('panel/cancel', { ref })} />
      </>
    );
  }
  const time = seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
  return (
    <span className="jp-mcp-outcome" data-failed={outcome !== 'ok'}>
      {outcome === 'ok' ? time : outcome}
    </span>
  );
}

function Details({ tab, call: { ref, outcome, caller, started } }: { tab: Tab; call: Call }) {
  const load = () =>
    tab.state ? tab.request('panel/call', { ref }) : readStoppedCall(tab.panel, ref);
  const { value = {}, error } = useAnswer(load, [outcome]);
  return (
    <>
      <Note>{error ?? `${formatTime(started)}, ${caller}, ${ref}`}</Note>
      {Object.entries(value).map(([title, text]) => (
        <div key={title} className={title === 'Traceback' ? 'jp-mcp-traceback' : undefined}>
          <h4 className="jp-mcp-heading">{title}</h4>
          <Text>{text}</Text>
        </div>
      ))}
    </>
  );
}
