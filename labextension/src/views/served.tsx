import React, { memo, useState } from 'react';

import { startServing } from '../kernel';
import { Offer, State } from '../protocol';
import { Tab } from '../tab';
import { Action, attempt, Group, Note, Row } from './controls';
import { Picker } from './picker';
import { Trial } from './trial';

const GROUPS: [title: string, belongs: (offer: Offer) => unknown][] = [
  ['Tools', offer => offer.kind === 'tools' && !offer.builtin],
  ['Resources', offer => offer.kind === 'resources' || offer.kind === 'templates'],
  ['Prompts', offer => offer.kind === 'prompts'],
  ['Shared variables', offer => offer.kind === 'variables'],
  ['Built-in tools', offer => offer.kind === 'tools' && offer.builtin],
];

/** The section that lists what the notebook serves, and the functions that it could serve. */
export function Served({ tab }: { tab: Tab }) {
  const [picked, setPicked] = useState<string>();
  const { state } = tab;
  return (
    <>
      {state ? <Serving tab={tab} state={state} /> : <Stopped tab={tab} />}
      {state && <Offers tab={tab} offers={state.offers} picked={picked} />}
      <Picker tab={tab} offers={state?.offers} onPick={setPicked} />
    </>
  );
}

function Serving({ tab, state }: { tab: Tab; state: State }) {
  return (
    <>
      <div className="jp-mcp-summary">
        <span className="jp-mcp-light" data-on />
        <span className="jp-mcp-label">
          Serving as&nbsp;<b>{state.name}</b>
        </span>
        <Action label="Stop" subject="serving" run={() => tab.request('panel/stop', {})} />
      </div>
      <Flags flags={state.flags} />
      <Note>{state.problem && `New hosts cannot find this notebook. ${state.problem}`}</Note>
    </>
  );
}

/** Start is offered only in a kernel that has used the package, and so may have something to serve. */
function Stopped({ tab }: { tab: Tab }) {
  const flags = tab.activity?.flags ?? [];
  return (
    <>
      <div className="jp-mcp-summary">
        <span className="jp-mcp-light" />
        <span className="jp-mcp-label">Not serving</span>
        {tab.activity && (
          <Action label="Start" subject="serving" run={() => startServing(tab.panel)} />
        )}
      </div>
      <Note>
        {flags.length
          ? 'Start serves again with the options that this kernel had:'
          : 'Serve a function, and an AI app such as Claude Desktop can call it in this ' +
            'kernel. MCP, the protocol between them, calls the function a tool and the app a host.'}
      </Note>
      <Flags flags={flags} />
    </>
  );
}

function Flags({ flags }: { flags: string[] }) {
  return (
    <div className="jp-mcp-flags">
      {flags.map(flag => (
        <code key={flag}>{flag}</code>
      ))}
    </div>
  );
}

/** Memoized, because a notebook may serve a thousand tools, and each call updates the state. */
const Offers = memo(function Offers(props: { tab: Tab; offers: Offer[]; picked?: string }) {
  const { tab, offers, picked } = props;
  return (
    <>
      {GROUPS.map(([title, belongs]) => (
        <Group key={title} title={title}>
          {offers.filter(belongs).map(offer => (
            <OfferRow
              key={offer.kind + offer.name}
              tab={tab}
              offer={offer}
              isNew={!!picked && offer.variable === picked}
            />
          ))}
        </Group>
      ))}
    </>
  );
});

function OfferRow({ tab, offer, isNew }: { tab: Tab; offer: Offer; isNew: boolean }) {
  const { kind, name, description, on, schema } = offer;
  const flip = () => tab.request('panel/switch', { kind, name, on: !on });
  const toggle = on !== null && (
    <button
      className="jp-switch"
      role="switch"
      aria-checked={on}
      aria-label={`Serve ${name}`}
      title={`Switch ${name} ${on ? 'off until the kernel restarts' : 'on'}`}
      onClick={() => void attempt(`Switching ${name} failed`, flip)}
    >
      <div className="jp-switch-track" aria-hidden />
    </button>
  );
  return (
    <Row name={name} detail={description} end={toggle} isNew={isNew}>
      {schema && (
        <>
          <Note>{description}</Note>
          {on && <Trial tab={tab} offer={offer} />}
        </>
      )}
    </Row>
  );
}
