"""The CSS of forms, checklists and the public score table."""

from typing import Any

from nbshake._widgets.widget_factory import WidgetFactory, set_visible

_CSS = """
.nbshake .nbshake-grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(max(165px, 22%), 1fr));
  gap: 2px 10px; align-items: start; }
.nbshake .nbshake-field-message { margin: 0 2px; font-size: 0.92em; }
.nbshake .nbshake-invalid :is(input, select, button.nbshake-summary) { border-color: var(--jp-error-color1, #d32f2f); }
.nbshake .nbshake-error { border-left: 3px solid var(--jp-error-color1, #d32f2f); padding-left: 6px; }
.nbshake .widget-dropdown > select { background-image: linear-gradient(45deg, transparent 50%, currentColor 50%),
  linear-gradient(135deg, currentColor 50%, transparent 50%); background-size: 4px 4px;
  background-position: right 11px top 11px, right 7px top 11px; }
.nbshake .nbshake-checklist { margin: 2px; overflow: visible; min-width: 0; }
.nbshake button:is(.nbshake-summary, .nbshake-item, .nbshake-link) { width: auto; height: auto; margin: 0;
  flex: none; text-align: left; white-space: normal; overflow-wrap: anywhere; line-height: 18px; position: relative;
  color: var(--jp-ui-font-color1, inherit); background: none; box-shadow: none !important; }
.nbshake button:is(.nbshake-summary, .nbshake-item, .nbshake-link):focus:not(:focus-visible) { outline: none; }
.nbshake button.nbshake-summary { min-height: 28px; padding: 4px 24px 4px 8px; border-radius: 0;
  background: var(--jp-widgets-input-background-color, none);
  border: 1px solid var(--jp-widgets-input-border-color, #9e9e9e); }
.nbshake button.nbshake-summary::after { content: ""; position: absolute; right: 7px; top: 11px;
  border: 4px solid transparent; border-top-color: currentColor; }
.nbshake button.nbshake-summary.mod-active { border-color: var(--jp-brand-color1, #1976d2); }
.nbshake button.nbshake-summary.mod-active::after { top: 7px; rotate: 180deg; }
.nbshake .nbshake-menu { border: 1px solid rgba(138, 143, 152, 0.5); border-top: 0; padding: 4px; }
.nbshake .nbshake-items { max-height: 180px; overflow-y: auto; border-bottom: 1px solid rgba(138, 143, 152, 0.3); }
.nbshake button.nbshake-item { padding: 3px 4px 3px 26px; }
.nbshake button.nbshake-item:hover { background: rgba(138, 143, 152, 0.18); }
.nbshake button.nbshake-item::before { content: ""; position: absolute; left: 4px; top: 5px; width: 12px; height: 12px;
  border: 1px solid #8a8f98; border-radius: 2px; font-size: 11px; line-height: 12px; text-align: center; }
.nbshake .nbshake-single button.nbshake-item::before { border-radius: 50%; }
.nbshake button.nbshake-item.mod-active::before { content: "\\2713"; color: white; background: #1976d2;
  border-color: #1976d2; }
.nbshake button.nbshake-link { padding: 4px; color: var(--jp-content-link-color, #1976d2); }
.nbshake button.nbshake-link:hover { text-decoration: underline; }
.nbshake .nbshake-scores { display: grid; grid-template-columns: repeat(auto-fill, minmax(max(250px, 30%), 1fr));
  gap: 0 16px; align-items: start; }
.nbshake .nbshake-score { display: grid; grid-template-columns: 96px 1fr; gap: 0 4px; align-items: center; }
.nbshake .nbshake-score .nbshake-field-message { grid-column: 1 / -1; }
"""


def create_control_stylesheet(factory: WidgetFactory) -> Any:
    stylesheet = factory.create_html(f"<style>{_CSS}</style>")
    set_visible(stylesheet, False)
    return stylesheet
