"""A script that prints each PDF's text, or its fault, as a line of JSON. Its input is a JSON list of paths."""

import json
import sys
from contextlib import suppress

_MOST_MEMORY = 4 * 1024**3


def main() -> None:
    import pypdfium2

    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit, and macOS refuses it.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    for path in json.load(sys.stdin):
        try:
            with open(path, "rb") as file, pypdfium2.PdfDocument(file.read()) as document:  # noqa: PTH123
                found = {"text": "\n\n".join(page.get_textpage().get_text_range() for page in document)}
        except pypdfium2.PdfiumError as error:
            found = {"fault": f"not a PDF that can be read ({error}); save it again, with no password"}
        except OSError as error:
            found = {"fault": f"cannot be read ({error.strerror})"}
        sys.stdout.write(json.dumps(found) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
