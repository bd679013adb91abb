/** Lets the user try a tool: a form built from its schema, and the result in both its forms. */

import React, { useState } from 'react';

import { partsOf, ToolResult } from '../app/result';
import { Progress } from '../endpoint';
import { Offer } from '../protocol';
import { Tab } from '../tab';
import { Form, Note, Text } from './controls';
import { fieldToJson, ParameterField, parametersOf } from './parameters';
import { Preview } from './preview';
import { Revealed } from './revealed';

/** A call of one version of a tool. It has no result while it runs. */
interface TrialCall {
  version?: number;
  progress?: Progress;
  result?: ToolResult;
}

export function Trial({ tab, offer: { name, schema, version } }: { tab: Tab; offer: Offer }) {
  const [call, setCall] = useState<TrialCall>();
  const parameters = parametersOf(schema ?? {});
  const run = async (field: (name: string) => string) => {
    const members = parameters
      .filter(({ name, required }) => required || field(name) !== '')
      .map(({ name, schema }) => `${JSON.stringify(name)}:${fieldToJson(field(name), schema)}`);
    const onProgress = (progress?: Progress) => setCall({ version, progress });
    onProgress();
    try {
      const result = await tab.asHost().call(name, `{${members.join()}}`, onProgress);
      setCall({ version, result });
    } catch (error) {
      setCall(undefined);
      throw error;
    }
  };
  const result = call?.version === version ? call?.result : undefined;
  return (
    <>
      <Form label="Call" run={run}>
        {parameters.map(parameter => (
          <ParameterField key={parameter.name} {...parameter} />
        ))}
      </Form>
      <div aria-live="polite">
        {call && !call.result && (
          <Revealed>
            <Note>{describeProgress(call.progress)}</Note>
          </Revealed>
        )}
        <Note>{call?.result && !result && `${name} has been redefined. Call it again.`}</Note>
        {result && (
          <Revealed>
            {partsOf(result).length > 0 && <Preview tab={tab} result={result} />}
            <Result {...result} />
          </Revealed>
        )}
      </div>
    </>
  );
}

function describeProgress({ progress = 0, total, message }: Partial<Progress> = {}): string {
  const share = total ? `${Math.floor((100 * progress) / total)}%` : '';
  return [share, message].filter(Boolean).join(' ') || 'Waiting for the result…';
}

function Result({ content, structuredContent, isError }: ToolResult) {
  return (
    <div className="jp-mcp-result" role="status" data-failed={isError}>
      <h4 className="jp-mcp-heading">The model gets{isError && ' an error'}</h4>
      {content.map((block, index) =>
        block.type === 'image' && /^image\/(png|jpeg)$/.test(block.mimeType ?? '') ? (
          <img
            key={index}
            alt="The tool's image"
            src={`data:${block.mimeType};base64,${block.data}`}
          />
        ) : (
          <Text key={index}>{block.text ?? JSON.stringify(block, null, 1)}</Text>
        ),
      )}
      {structuredContent !== undefined && (
        <>
          <h4 className="jp-mcp-heading">As structured content</h4>
          <Text>{JSON.stringify(structuredContent, null, 1)}</Text>
        </>
      )}
    </div>
  );
}
