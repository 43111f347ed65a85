from typing import Annotated

from fastapi import Depends

from tellwhy.access.principal import Principal
from tellwhy_api.web.dependencies import RoleGuard

DataSender = Annotated[Principal, Depends(RoleGuard("researcher", "integration"))]
