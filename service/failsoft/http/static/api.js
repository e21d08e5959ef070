// Calls to the service. The key and the token live in this tab's memory and nowhere else.

const TIMEOUT_MS = 4000;

export const secrets = { key: "", token: "" };

export class Problem extends Error {
  /** `status` is 0 if the service did not answer. */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function call(method, path, { body, bearer = secrets.token || secrets.key } = {}) {
  let response, answer;
  try {
    response = await fetch(path, {
      method,
      body: body && JSON.stringify(body),
      headers: {
        ...(body && { "Content-Type": "application/json" }),
        ...(bearer && { Authorization: `Bearer ${bearer}` }),
      },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    answer = await response.json();
  } catch {
    throw new Problem(response?.status ?? 0, "The service does not answer.");
  }
  if (!response.ok) throw new Problem(response.status, answer.detail ?? response.statusText);
  return answer;
}
