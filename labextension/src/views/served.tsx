import { UseSignal } from '@jupyterlab/ui-components';
import React, { memo } from 'react';

import { serveLine, startServing } from '../kernel';
import { Offer } from '../protocol';
import { Tab } from '../tab';
import { Action, attempt, Group, Note, Row, Text } from './controls';
import { Trial } from './trial';

const GROUPS: [title: string, belongs: (offer: Offer) => unknown][] = [
  ['Tools', offer => offer.kind === 'tools' && !offer.builtin],
  ['Resources', offer => offer.kind === 'resources' || offer.kind === 'templates'],
  ['Prompts', offer => offer.kind === 'prompts'],
  ['Shared variables', offer => offer.kind === 'variables'],
  ['Built-in tools', offer => offer.kind === 'tools' && offer.builtin],
];

export function Served({ tab }: { tab: Tab }) {
  const { state } = tab;
  if (!state) {
    const { contentChanged } = tab.panel.context.model;
    return <UseSignal signal={contentChanged}>{() => <Stopped tab={tab} />}</UseSignal>;
  }
  return (
    <>
      <div className="jp-mcp-summary">
        <span className="jp-mcp-light" data-on />
        <span className="jp-mcp-label">
          Serving as&nbsp;<b>{state.name}</b>
        </span>
        <Action label="Stop" subject="serving" run={() => tab.request('panel/stop', {})} />
      </div>
      <div className="jp-mcp-flags">
        {state.flags.map(flag => (
          <code key={flag}>{flag}</code>
        ))}
      </div>
      <Offers tab={tab} offers={state.offers} />
    </>
  );
}

function Stopped({ tab }: { tab: Tab }) {
  const line = serveLine(tab.panel);
  return (
    <>
      <div className="jp-mcp-summary">
        <span className="jp-mcp-light" />
        <span className="jp-mcp-label">Not serving</span>
        <Action label="Start" subject="serving" run={() => startServing(tab.panel, line)} />
      </div>
      <div className="jp-mcp-body">
        <Text>{line}</Text>
      </div>
    </>
  );
}

/** There may be a thousand, so the news of each call must not draw them again. */
const Offers = memo(function Offers({ tab, offers }: { tab: Tab; offers: Offer[] }) {
  return (
    <>
      {!offers.length && <Note>Nothing is served yet. Name a function with %mcp add.</Note>}
      {GROUPS.map(([title, belongs]) => (
        <Group key={title} title={title}>
          {offers.filter(belongs).map(offer => (
            <OfferRow key={offer.kind + offer.name} tab={tab} offer={offer} />
          ))}
        </Group>
      ))}
    </>
  );
});

function OfferRow({ tab, offer }: { tab: Tab; offer: Offer }) {
  const { kind, name, description, on, schema } = offer;
  const flip = () => tab.request('panel/switch', { kind, name, on: !on });
  const toggle = on !== null && (
    <button
      className="jp-switch"
      role="switch"
      aria-checked={on}
      aria-label={`Serve ${name}`}
      onClick={() => void attempt(`Switching ${name} failed`, flip)}
    >
      <div className="jp-switch-track" aria-hidden />
    </button>
  );
  return (
    <Row name={name} detail={description} end={toggle}>
      {schema && (
        <>
          <Note>{description}</Note>
          {on && <Trial tab={tab} name={name} schema={schema} />}
        </>
      )}
    </Row>
  );
}
