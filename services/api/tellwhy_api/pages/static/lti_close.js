// The platform closes its registration dialog on this message, which holds no data.
(window.opener ?? window.parent).postMessage({ subject: "org.imsglobal.lti.close" }, "*");
