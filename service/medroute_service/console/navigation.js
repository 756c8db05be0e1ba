// The URL's fragment selects the screen: #queue?case=ID, #paste, #doctors and so on.

import { useLayoutEffect, useState } from "./view.js";

export const getCaseUrl = (caseId) => `#queue?${new URLSearchParams({ case: caseId })}`;

function parseRoute() {
  const [screenName, parameters] = location.hash.slice(1).split("?");
  return { screenName, caseId: new URLSearchParams(parameters).get("case") };
}

export function useRoute() {
  const [route, setRoute] = useState(parseRoute);
  useLayoutEffect(() => {
    const handleChange = () => {
      setRoute(parseRoute());
      scrollTo(0, 0);
    };
    addEventListener("hashchange", handleChange);
    return () => removeEventListener("hashchange", handleChange);
  }, []);
  return route;
}
