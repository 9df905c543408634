// Which zone times are shown in: the data's, unless the user prefers their own.

import { h } from "../lib/dom.js";
import { recall, remember } from "../lib/storage.js";
import { isKnownZone, OWN_ZONE } from "../lib/time.js";
import { menu } from "./fields.js";

export function shownZone(dataZone) {
  if (recall("zone") === "own") return OWN_ZONE;
  return dataZone && isKnownZone(dataZone) ? dataZone : "UTC";
}

export function zoneControl(dataZone, onChange) {
  const zones = [...new Set([dataZone && isKnownZone(dataZone) ? dataZone : "UTC", OWN_ZONE])];
  if (zones.length === 1) return h("span.zone", `Times in ${OWN_ZONE}`);
  const choose = (zone) => {
    remember("zone", zone === OWN_ZONE ? "own" : null);
    onChange();
  };
  return h("span.zone", "Times in ", menu("Zone of the times shown", zones, shownZone(dataZone), choose));
}
