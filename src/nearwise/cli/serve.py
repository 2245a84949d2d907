from contextlib import ExitStack, closing

from nearwise.cli.arguments.exploring import Serve
from nearwise.cli.wording import note, with_flags
from nearwise.core import extras


def serve(args: Serve) -> None:
    for module in "fastapi", "uvicorn":
        extras.require(module, "serve")
    from nearwise.cli import serve_files, serve_input
    from nearwise.serve import guards
    from nearwise.serve.app import create_app
    from nearwise.serve.worker import Worker

    with ExitStack() as stack:
        # First, so that a port that is taken fails before the long work.
        listener = stack.enter_context(guards.listen(args.host, args.port, args.token))
        dataset = serve_input.read_dataset(args)
        dataset.warm_up()
        worker = stack.enter_context(closing(Worker()))
        if teaching := serve_files.start_teaching(dataset, args, worker):
            stack.callback(teaching.close)
        files, review = serve_files.titles(args), serve_files.beside_answers(args, "review.jsonl")
        app = create_app(files, dataset, teaching, args.token, with_flags, review)
        suffix = ", with /?token=TOKEN after it" if args.token else ""
        note(f"Open this address in a browser{suffix}. Press Ctrl-C to stop the server.")
        print(guards.address_of(listener), flush=True)
        guards.run(app, listener)
