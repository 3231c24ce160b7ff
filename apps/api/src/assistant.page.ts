/** Asks a question and shows the answer as it comes. The job's id is kept in the address, so a reload reads it again. */
export const ASSISTANT_PAGE = `<!doctype html>
<html lang="en">
  <meta charset="utf-8" />
  <meta name="viewport" content="width=device-width" />
  <title>The shop's assistant</title>
  <style>
    body { max-width: 40rem; margin: 3rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui; }
    #plan, #status { color: #666; }
  </style>
  <form>
    <label>Question <input name="question" size="40" maxlength="200" required /></label>
    <button>Ask</button>
  </form>
  <p id="plan"></p>
  <p id="answer"></p>
  <p id="status" role="status"></p>
  <script type="module">
    const show = (id, text) => (document.getElementById(id).textContent = text);
    let source;

    function read() {
      source?.close();
      for (const id of ['plan', 'answer', 'status']) show(id, '');
      const jobId = Number(location.hash.slice(1));
      if (!jobId) return;
      const attempts = {};
      // After a lost connection, EventSource reconnects by itself and sends the id of its last event.
      source = new EventSource('/admin/assistant/' + jobId);
      source.onopen = () => show('status', 'Answering…');
      source.onmessage = (event) => {
        const { attempt, data: { step, text } } = JSON.parse(event.data);
        // A step that runs again emits its text from the start, so drop what its earlier attempt has said.
        if (attempt !== attempts[step]) show(step, '');
        attempts[step] = attempt;
        document.getElementById(step).append(text);
      };
      source.onerror = () =>
        show('status', source.readyState === EventSource.CLOSED ? 'The answer cannot be read.' : 'Reconnecting…');
      source.addEventListener('end', (event) => {
        source.close();
        show('status', 'The job is ' + (JSON.parse(event.data).status ?? 'deleted') + '.');
      });
    }

    document.forms[0].onsubmit = async (event) => {
      event.preventDefault();
      try {
        const response = await fetch(location.origin + '/admin/assistant', {
          method: 'PUT',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify({ question: event.target.question.value }),
        });
        const { jobId, message } = await response.json();
        if (response.ok) location.hash = jobId;
        else show('status', message);
      } catch {
        show('status', 'The shop does not answer.');
      }
    };
    addEventListener('hashchange', read);
    read();
  </script>
</html>
`;
