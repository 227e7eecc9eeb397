"""Apart from `canvas`, so that Matplotlib is imported only when something is drawn."""

from io import BytesIO

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been used. It always shows this one."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()
