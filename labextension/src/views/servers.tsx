import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import React, { useEffect, useState } from 'react';

import { listServers, listTools } from '../kernel';
import { Tab } from '../tab';
import { Action, Note, Row, useAnswer } from './controls';

export function Servers({ tab: { panel } }: { tab: Tab }) {
  const runs = useRuns(panel);
  const { value, error } = useAnswer(() => listServers(panel), [runs]);
  return (
    <>
      <Note>{error ?? (value?.length === 0 && 'Connect to a server with %mcp connect.')}</Note>
      <ul aria-label="Connected servers">
        {value?.map(({ name, description }) => (
          <Row key={name} name={name} detail={description}>
            <Tools panel={panel} server={name} />
          </Row>
        ))}
      </ul>
    </>
  );
}

/** Counts the cells with `connect` in them that have run, each of which may change the list. */
function useRuns(panel: NotebookPanel): number {
  const [runs, setRuns] = useState(0);
  useEffect(() => {
    const count: Parameters<typeof NotebookActions.executed.connect>[0] = (_, run) => {
      if (run.notebook === panel.content && run.cell.model.sharedModel.source.includes('connect')) {
        setRuns(runs => runs + 1);
      }
    };
    NotebookActions.executed.connect(count);
    return () => void NotebookActions.executed.disconnect(count);
  }, [panel]);
  return runs;
}

function Tools({ panel, server }: { panel: NotebookPanel; server: string }) {
  const { value, error } = useAnswer(() => listTools(panel, server), []);
  const insert = (source: string) => {
    NotebookActions.insertBelow(panel.content);
    panel.content.activeCell?.model.sharedModel.setSource(source);
    panel.content.activate();
  };
  return (
    <>
      <Note>{error ?? (!value && 'Asking the server…')}</Note>
      <ul aria-label={`Tools of ${server}`}>
        {value?.map(({ name, description, cell }) => (
          <Row
            key={name}
            name={name}
            detail={description}
            end={<Action label="Insert" subject={`a call to ${name}`} run={() => insert(cell)} />}
          >
            {description && <Note>{description}</Note>}
          </Row>
        ))}
      </ul>
    </>
  );
}
