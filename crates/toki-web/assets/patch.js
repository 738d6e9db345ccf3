// Changes part of the page to match newer markup, touching only the nodes that differ. So the
// selection, the focus, typed text and opened details all stay.

/**
 * Makes `shown` match `fresh`, which is taken apart to do so.
 * @param {Element} shown
 * @param {Element} fresh
 */
export function patch(shown, fresh) {
  const byId = new Map([...shown.querySelectorAll("[id]")].map((it) => [it.id, it]));
  keepingSelectionAndFocus(() => patchNode(shown, fresh, byId));
}

/**
 * Returns whether any of the selected text is in `node`.
 * @param {Node} node
 */
export function hasSelection(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(node, true);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @param {Map<string, Element>} byId The shown elements that have an id, and are not yet reused.
 */
function patchNode(shown, fresh, byId) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  } else if (!customElements.get(shown.localName) && !shown.isEqualNode(fresh)) {
    patchAttributes(shown, fresh);
    patchChildren(shown, fresh, byId);
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether details are open is the user's choice.
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/**
 * Reuses for each fresh child the node with its id, or else an equal child, or else one of its kind.
 * @param {Element} shown
 * @param {Element} fresh
 * @param {Map<string, Element>} byId
 */
function patchChildren(shown, fresh, byId) {
  const wanted = [...fresh.childNodes];
  const unused = [...shown.childNodes].filter((node) => !idOf(node));
  /** @param {(node: ChildNode) => boolean} isMatch */
  const take = (isMatch) => {
    const at = unused.findIndex(isMatch);
    return at < 0 ? undefined : unused.splice(at, 1)[0];
  };
  const pairs = wanted.map((node) => {
    const old = idOf(node) ? byId.get(idOf(node)) : take((it) => it.isEqualNode(node));
    byId.delete(idOf(node));
    return { node, old };
  });
  for (const pair of pairs.filter(({ node, old }) => !old && !idOf(node))) {
    pair.old = take((it) => kindOf(it) === kindOf(pair.node));
  }

  const kept = new Set(pairs.map(({ old }) => old));
  for (const node of [...shown.childNodes]) if (!kept.has(node)) node.remove();
  for (const [at, { node, old }] of pairs.entries()) {
    const next = shown.childNodes[at] ?? null;
    if (old !== next) shown.insertBefore(old ?? node, next);
    if (old) patchNode(old, node, byId);
    else adoptById(node, byId);
  }
}

/**
 * Replaces the descendants of a new node with the shown elements that have their ids.
 * @param {Node} added
 * @param {Map<string, Element>} byId
 */
function adoptById(added, byId) {
  for (const fresh of added instanceof Element ? added.querySelectorAll("[id]") : []) {
    const old = byId.get(fresh.id);
    if (!old) continue;
    byId.delete(fresh.id);
    fresh.replaceWith(old);
    patchNode(old, fresh, byId);
  }
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @param {Node} node */
function kindOf(node) {
  return `${node.nodeName} ${node instanceof Element ? (node.classList[0] ?? "") : ""}`;
}

/**
 * Makes a change, and then restores the selection and the focus, which moving a node loses.
 * @param {() => void} change
 */
function keepingSelectionAndFocus(change) {
  const [selection, focused] = [getSelection(), document.activeElement];
  const ends = () => {
    const { anchorNode, anchorOffset, focusNode, focusOffset } = selection ?? {};
    return /** @type {const} */ ([anchorNode, anchorOffset ?? 0, focusNode, focusOffset ?? 0]);
  };
  const [before, hadRange] = [ends(), selection?.type === "Range"];
  change();
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  const [anchor, from, focus, to] = before;
  const hasMoved = ends().some((end, at) => end !== before[at]);
  if (hadRange && hasMoved && anchor?.isConnected && focus?.isConnected) {
    selection?.setBaseAndExtent(anchor, within(anchor, from), focus, within(focus, to));
  }
}

/**
 * Limits an offset to the length of a node.
 * @param {Node} node
 * @param {number} offset
 */
function within(node, offset) {
  return Math.min(offset, node instanceof Text ? node.length : node.childNodes.length);
}
