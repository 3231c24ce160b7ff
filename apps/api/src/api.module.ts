import { ShopModule } from '@app/shop';
import { Module } from '@nestjs/common';
import { QueuetyDashboardModule } from 'queuety/dashboard';
import { AdminController } from './admin.controller.js';
import { AdminGuard } from './admin.guard.js';
import { AssistantController } from './assistant.controller.js';
import { CheckoutsController } from './checkouts.controller.js';
import { ManualsController } from './manuals.controller.js';
import { ShopController } from './shop.controller.js';
import { SupplierStandInController } from './supplier-stand-in.controller.js';

@Module({
  imports: [ShopModule, QueuetyDashboardModule.forRoot({ path: 'queues', guards: [AdminGuard] })],
  controllers: [
    ShopController,
    AdminController,
    AssistantController,
    CheckoutsController,
    ManualsController,
    SupplierStandInController,
  ],
})
export class ApiModule {}
