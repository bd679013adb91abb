/** The body of `%%mcp_call` is not Python: an apostrophe in a question opens no string. */

import { StreamLanguage, StringStream } from '@codemirror/language';
import { Compartment, EditorState, Extension, Prec, Text } from '@codemirror/state';

/** The first line of the body settles how the rest is read. */
interface Place {
  part: 'magic' | 'start' | 'json' | 'arguments' | 'text';
}

const PARAMETER = /^[^\s:={]+(?=[:=](?!\/\/))/;

function token(stream: StringStream, place: Place): string | null {
  if (place.part === 'magic' && stream.sol() && !stream.match('%%mcp_call', false)) {
    place.part = 'start';
  }
  if (stream.eatSpace()) {
    return null;
  }
  if (place.part === 'start') {
    const listed = stream.match(PARAMETER, false) ? 'arguments' : 'text';
    place.part = stream.peek() === '{' ? 'json' : listed;
  }
  switch (place.part) {
    case 'magic':
      if (stream.match('%%mcp_call')) return 'keyword';
      if (stream.match(/^[^\s=]+=/)) return 'propertyName';
      if (stream.match(/^--?\w+/)) return 'operator';
      stream.match(/^\S+/);
      return 'variableName.definition';
    case 'json':
      if (stream.match(/^"(?:[^"\\]|\\.)*"(?=\s*:)/)) return 'propertyName';
      if (stream.match(/^"(?:[^"\\]|\\.)*"?/)) return 'string';
      if (stream.match(/^-?\d[\d.eE+-]*/)) return 'number';
      if (stream.match(/^(?:true|false|null)/)) return 'keyword';
      stream.next();
      return null;
    case 'arguments':
      if (stream.sol() && stream.match(PARAMETER)) return 'propertyName';
      if (stream.match(/^[:=]/)) return 'operator';
      if (stream.match(/^\$\w+\s*$/)) return 'variableName.definition';
      stream.skipToEnd();
      return 'string';
    default:
      stream.skipToEnd();
      return null;
  }
}

const language = Prec.highest(
  StreamLanguage.define<Place>({ name: 'mcp-call', startState: () => ({ part: 'magic' }), token }),
);

const isCall = (text: string) => /^%%mcp_call(\s|$)/.test(text);
const head = (document: Text) => document.sliceString(0, 11);

/** For one editor: takes over from its language whenever its text starts with the magic. */
export function callHighlighting(source: string): Extension {
  const slot = new Compartment();
  return [
    slot.of(isCall(source) ? language : []),
    EditorState.transactionExtender.of(({ startState, newDoc }) => {
      const wanted = isCall(head(newDoc));
      return wanted === (slot.get(startState) === language)
        ? null
        : { effects: slot.reconfigure(wanted ? language : []) };
    }),
  ];
}
