import React, { memo } from 'react';

import { listFunctions, serveFunction } from '../functions';
import { Offer } from '../protocol';
import { Tab } from '../tab';
import { Action, Group, Note, Row, usePolling } from './controls';

interface PickerProps {
  tab: Tab;
  offers?: Offer[];
  onPick: (name: string) => void;
}

/** The notebook's functions that are not served, each with Serve. */
export const Picker = memo(function Picker({ tab, offers = [], onPick }: PickerProps) {
  usePolling(); // to follow the user's edits without reading every cell at each keystroke
  const served = new Set(offers.map(offer => offer.variable));
  const functions = [...listFunctions(tab.panel)].filter(([name]) => !served.has(name));
  const serve = (name: string) => {
    onPick(name);
    return serveFunction(tab, name);
  };
  if (!functions.length && !offers.length) {
    return <Note>Define a function in a cell and run the cell. It will be listed here.</Note>;
  }
  return (
    <Group
      title="Functions that you can serve"
      note={
        offers.length
          ? undefined
          : 'Serve adds a %mcp line to the notebook, so that Run All repeats your choice.'
      }
    >
      {functions.map(([name, signature]) => (
        <Row
          key={name}
          name={name}
          detail={signature}
          end={<Action label="Serve" subject={name} run={() => serve(name)} />}
        />
      ))}
    </Group>
  );
});
