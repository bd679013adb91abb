import { LabIcon } from '@jupyterlab/ui-components';

export const plugIcon = new LabIcon({
  name: 'jupyter-mcp-magics:plug',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161"
      d="M8 2h2v5h4V2h2v5h3v2h-1v4a6 6 0 0 1-5 5.9V22h-2v-3.1A6 6 0 0 1 6 13V9H5V7h3z"/>
  </svg>`,
});
