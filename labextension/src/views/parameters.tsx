/** The form field for each parameter of a tool, and the JSON that the field's text stands for. */

import React from 'react';

import { Schema } from '../protocol';
import { Field } from './controls';

export interface Parameter {
  name: string;
  required: boolean;
  schema: Schema;
}

/** How to type a value of each format or type. A format comes first. */
const SYNTAX: Record<string, string> = {
  date: 'an ISO date, such as 2024-01-31',
  'date-time': 'an ISO date and time, such as 2024-01-31T09:30:00',
  time: 'an ISO time, such as 09:30:00',
  duration: 'an ISO duration, such as PT1H30M',
  object: 'a JSON object, such as {"key": "value"}',
  string: 'text',
  integer: 'an integer',
  number: 'a number',
  boolean: 'true or false',
};

/** Example items of a list, by the items' format or type. */
const ITEMS: Record<string, string> = {
  date: '"2024-01-31"',
  'date-time': '"2024-01-31T09:30:00"',
  string: '"a", "b"',
  boolean: 'true, false',
  array: '[1, 2], [3, 4]',
  object: '{"key": "value"}',
};

export function parametersOf({ properties = {}, required = [] }: Schema): Parameter[] {
  return Object.entries(properties).map(([name, declared]) => {
    const others = alternatives(declared);
    const schema = others.length === 1 ? { ...declared, anyOf: undefined, ...others[0] } : declared;
    return { name, required: required.includes(name), schema };
  });
}

/** Return a schema for each allowed type except null, since an empty field omits the value. */
function alternatives(schema: Schema): Schema[] {
  const each =
    schema.anyOf?.flatMap(alternatives) ?? [schema.type].flat().map(type => ({ ...schema, type }));
  return each.filter(({ type }) => type !== 'null');
}

function lookUp(table: Record<string, string>, { format, type }: Schema): string | undefined {
  return table[String(format)] ?? table[String(type)];
}

function describeSyntax(schema: Schema): string {
  const phrases = alternatives(schema).map(option =>
    option.type === 'array'
      ? `a JSON list, such as [${lookUp(ITEMS, option.items ?? {}) ?? '1, 2'}]`
      : (lookUp(SYNTAX, option) ?? 'text, or any JSON value'),
  );
  const text = [...new Set(phrases)].join(', or ');
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function choices(schema: Schema): unknown[] | undefined {
  return schema.enum ?? (schema.type === 'boolean' ? [true, false] : undefined);
}

function formatValue(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Return a field's value as JSON. JSON is sent as typed, since JavaScript would round a number. */
export function fieldToJson(text: string, schema: Schema): string {
  const options = choices(schema);
  if (options) {
    return JSON.stringify(options[Number(text)]);
  }
  return schema.type !== 'string' && isJson(text) ? text : JSON.stringify(text);
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function ParameterField({ name, required, schema }: Parameter) {
  const label = name + (required ? ' *' : '');
  const fallback = (schema.default ?? null) === null ? '' : formatValue(schema.default);
  const options = choices(schema);
  if (options) {
    return (
      <Field label={label} hint={schema.description}>
        <select name={name}>
          {!required && <option value="">{fallback && `${fallback} (default)`}</option>}
          {options.map((option, index) => (
            <option key={index} value={index}>
              {formatValue(option)}
            </option>
          ))}
        </select>
      </Field>
    );
  }
  const hint = [schema.description, describeSyntax(schema)].filter(Boolean).join('\n');
  return (
    <Field label={label} hint={hint}>
      {schema.type === 'integer' || schema.type === 'number' ? (
        <input name={name} placeholder={fallback} autoComplete="off" />
      ) : (
        <textarea
          name={name}
          rows={1}
          placeholder={fallback}
          spellCheck={false}
          onKeyDown={submitOnEnter}
        />
      )}
    </Field>
  );
}

function submitOnEnter(event: React.KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key === 'Enter' && !event.shiftKey && !event.nativeEvent.isComposing) {
    event.preventDefault();
    event.currentTarget.form?.requestSubmit();
  }
}
