"""TeleViT (Prapas et al. 2023): one transformer over a local patch, a view of the globe and climate indices."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle, scaled_dot_product_attention

# "class" decodes the whole patch from the class token, as first published; "token" decodes each local token to
# its own cells, as TeleViT 1.0 does; "smooth" gives each token one value and interpolates between them.
HEADS = ("smooth", "token", "class")
SMALL_TOKEN = 20


class Tokeniser(nn.Module):
    """Cuts (batch, channel, row, column) into tokens, each with a learned position.

    A short, fast training needs tokens `balanced`: a step then moves a token of thousands of values no further than
    one of a few, and positions are large enough from the start for attention to tell tokens apart.
    """

    def __init__(self, shape: Sequence[int], token: Sequence[int], width: int, balanced: bool) -> None:
        super().__init__()
        channels, rows, cols = shape
        self.token = token
        self.project = nn.Linear(channels * token[0] * token[1], width)
        self.gain = min(SMALL_TOKEN / self.project.in_features, 1) if balanced else 1
        count = rows // token[0] * (cols // token[1])
        self.position = nn.Parameter(torch.randn(count, width) * (0.5 if balanced else 0.02))

    def forward(self, planes: Tensor) -> Tensor:
        cut = planes.unflatten(3, (-1, self.token[1])).unflatten(2, (-1, self.token[0]))
        return (
            self.project(cut.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)) * self.gain + self.position
        )


class Layer(nn.Module):
    """A standard pre-norm encoder layer that can answer for its first tokens alone."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def _by_head(self, tokens: Tensor, wanted: int | None) -> list[Tensor]:
        normed = self.norm(tokens)
        parts = (self.query(normed[:, :wanted]), *self.key_value(normed).chunk(2, dim=2))
        return [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]

    def forward(self, tokens: Tensor, wanted: int | None = None) -> Tensor:
        query, key, value = self._by_head(tokens, wanted)
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens[:, :wanted] + self.mix(attended)
        return tokens + self.feed(tokens)

    def attention(self, tokens: Tensor) -> Tensor:
        """(batch, asking token, token asked), averaged over the heads."""
        query, key, _ = self._by_head(tokens, None)
        return (query @ key.transpose(2, 3) / query.shape[3] ** 0.5).softmax(dim=3).mean(dim=1)


class TeleViT(nn.Module):
    """A value for each cell of the patch. Without a view and indices, it is a plain ViT.

    Shapes are (channel, row, column); for indices, (value or whether known, index, month). A view or indices with
    a batch of one serve every patch, and are tokenised once.
    """

    def __init__(
        self,
        shapes: dict[str, Sequence[int]],
        tokens: dict[str, Sequence[int]],
        width: int,
        depth: int,
        heads: int,
        head: str,
        balanced: bool = False,
    ) -> None:
        super().__init__()
        self.head, self.patch, self.token = head, shapes["local"][1], tokens["local"][0]
        self.class_token = nn.Parameter(torch.randn(1, 1, width) * 0.02)
        self.tokenisers = nn.ModuleDict(
            {name: Tokeniser(shapes[name], tokens[name], width, balanced) for name in shapes}
        )
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.decode = nn.Linear(width, {"smooth": 1, "token": self.token**2, "class": self.patch**2}[head])
        for weights in self.decode.parameters():
            nn.init.zeros_(weights)

    def tokenise(self, local: Tensor, view: Tensor, indices: Tensor) -> dict[str, Tensor]:
        given = {"local": local, "global": view, "indices": indices}
        tokens = {"class": self.class_token} | {
            name: cut(given[name]) for name, cut in self.tokenisers.items()
        }
        return {name: part.expand(len(local), -1, -1) for name, part in tokens.items()}

    def forward(self, local: Tensor, view: Tensor, indices: Tensor) -> Tensor:
        side = self.patch // self.token
        tokens = torch.cat(list(self.tokenise(local, view, indices).values()), dim=1)
        for layer in self.layers[:-1]:
            tokens = layer(tokens)
        # The head reads only these tokens, so the last layer need not update the others.
        decoded = self.decode(self.norm(self.layers[-1](tokens, 1 if self.head == "class" else 1 + side**2)))
        if self.head == "class":
            return decoded.reshape(-1, self.patch, self.patch)
        by_token = decoded[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        if self.head == "token":
            return pixel_shuffle(by_token, self.token)[:, 0]
        return interpolate(by_token.float(), scale_factor=self.token, mode="bilinear")[:, 0]

    def attention(self, local: Tensor, view: Tensor, indices: Tensor, cells: Tensor) -> dict[str, Tensor]:
        """The attention that each token gets from those that decode `cells`, a weight for each cell.

        It is the mean over layers and heads, as (batch, token) by input, and adds up to the cells' weight.
        """
        parts = self.tokenise(local, view, indices)
        tokens = torch.cat(list(parts.values()), dim=1)
        asking = tokens.new_zeros(tokens.shape[:2])
        by_token = (
            cells.unflatten(2, (-1, self.token)).unflatten(1, (-1, self.token)).sum(dim=(2, 4)).flatten(1)
        )
        if self.head == "class":
            asking[:, 0] = by_token.sum(dim=1)
        else:
            asking[:, 1 : 1 + by_token.shape[1]] = by_token
        received = torch.zeros_like(asking)
        for layer in self.layers:
            assert isinstance(layer, Layer)
            received += (asking[:, None] @ layer.attention(tokens))[:, 0] / len(self.layers)
            tokens = layer(tokens)
        return dict(
            zip(parts, received.split([part.shape[1] for part in parts.values()], dim=1), strict=True)
        )
