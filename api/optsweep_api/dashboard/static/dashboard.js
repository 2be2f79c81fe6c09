// Links and forms work without scripts. Each module here finds its own part of a page, if it is there.

import "./basket.js";
import "./editor.js";
import "./live.js";
import "./upload.js";

if (matchMedia("(max-width: 56rem)").matches) document.querySelector(".controls")?.removeAttribute("open");
