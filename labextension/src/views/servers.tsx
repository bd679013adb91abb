import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import React from 'react';

import { listServers, listTools, ServerTool } from '../kernel';
import { Tab } from '../tab';
import { Action, Note, Row, useAnswer } from './controls';

/** The section that lists the servers of `%mcp connect` and their tools. */
export function Servers({ tab: { panel, revision } }: { tab: Tab }) {
  const { value, error } = useAnswer(() => listServers(panel), [revision]);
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

function Tools({ panel, server }: { panel: NotebookPanel; server: string }) {
  const { value, error } = useAnswer(() => listTools(panel, server), []);
  return (
    <>
      <Note>{error ?? (!value && 'Asking the server…')}</Note>
      <ul aria-label={`Tools of ${server}`}>
        {value?.map(({ name, description, parameters, cell }) => (
          <Row
            key={name}
            name={name}
            detail={description}
            end={
              <Action
                label="Insert"
                subject={`a call to ${name}`}
                run={() => insertCall(panel, cell)}
              />
            }
          >
            <Note>{description}</Note>
            <Parameters parameters={parameters} />
          </Row>
        ))}
      </ul>
    </>
  );
}

function Parameters({ parameters }: Pick<ServerTool, 'parameters'>) {
  if (!parameters.length) {
    return <Note>No parameters.</Note>;
  }
  return (
    <dl className="jp-mcp-parameters">
      {parameters.map(({ name, summary, description }) => (
        <div key={name}>
          <dt>
            <code>{name}</code> <span className="jp-mcp-hint">{summary}</span>
          </dt>
          {description && <dd>{description}</dd>}
        </div>
      ))}
    </dl>
  );
}

/** Insert a `%%mcp_call` cell, and put the cursor at the end of its first argument's line. */
async function insertCall({ content: notebook }: NotebookPanel, source: string): Promise<void> {
  NotebookActions.insertBelow(notebook);
  const cell = notebook.activeCell!;
  cell.model.sharedModel.setSource(source);
  await notebook.scrollToItem(notebook.activeCellIndex); // a cell out of view has no editor
  await cell.ready;
  notebook.mode = 'edit';
  cell.editor?.setCursorPosition({ line: 1, column: source.split('\n')[1]!.length });
  cell.editor?.focus();
}
