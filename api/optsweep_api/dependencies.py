"""What routes ask for. All are async, since a plain function would cost a thread's hand-off."""

from typing import Annotated

from fastapi import Depends, Header, Path, Request

from optsweep_api.services import Services
from optsweep_core.domain.service.users import User
from optsweep_core.domain.values import LARGEST_WHOLE


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _caller(request: Request) -> User:
    """`access.Gate` has established this before any route runs."""
    user: User = request.state.user
    return user


Shared = Annotated[Services, Depends(_services)]
Caller = Annotated[User, Depends(_caller)]
Id = Annotated[int, Path(ge=1, le=LARGEST_WHOLE, examples=[1])]
IdempotencyKey = Annotated[str | None, Header(max_length=255)]
