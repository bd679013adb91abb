import { Cell, isCodeCellModel } from '@jupyterlab/cells';

import { Offer } from './protocol';
import { Tab } from './tab';

const DEFINITION = /^(?:(?:async +)?def +(\p{XIDC}+)|(\p{XIDC}+) *=(?!=))/gmu;

/** Label each cell that defines a served function with the names that hosts know. */
export function markCells(tab: Tab): void {
  const offers = (tab.preferences.markCells && tab.state?.offers) || [];
  const definers = offers.length ? findDefiners(tab.panel.content.widgets) : undefined;
  const served = new Map<Cell, Offer[]>();
  for (const offer of offers) {
    const cell = offer.on && offer.variable && definers?.get(offer.variable);
    if (cell) {
      served.set(cell, [...(served.get(cell) ?? []), offer]);
    }
  }
  for (const cell of tab.panel.content.widgets) {
    const names = served.get(cell)?.map(offer => offer.name);
    if (names) {
      cell.node.dataset.mcp = names.join(', ');
    } else {
      delete cell.node.dataset.mcp;
    }
  }
}

/** For each name, the cell that defined it last. */
function findDefiners(cells: readonly Cell[]): Map<string | undefined, Cell> {
  const count = ({ model }: Cell) => (isCodeCellModel(model) && model.executionCount) || 0;
  const definers = new Map<string | undefined, Cell>();
  for (const cell of cells.filter(count).sort((a, b) => count(a) - count(b))) {
    for (const match of cell.model.sharedModel.getSource().matchAll(DEFINITION)) {
      definers.set(match[1] ?? match[2], cell);
    }
  }
  return definers;
}
