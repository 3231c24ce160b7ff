import { Checkout, LedgerEntry, ParcelPacked } from '@app/shop';
import {
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  ParseIntPipe,
  Put,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { type JobRecord, Queuety } from 'queuety';
import type { Repository } from 'typeorm';
import { AdminGuard } from './admin.guard.js';
import { toQuantity, toSku } from './fields.js';
import { JobErrorsFilter } from './job-errors.filter.js';

@Controller('admin/checkouts')
@UseGuards(AdminGuard)
@UseFilters(JobErrorsFilter)
export class CheckoutsController {
  constructor(
    @InjectRepository(LedgerEntry) private readonly ledger: Repository<LedgerEntry>,
    private readonly queuety: Queuety,
  ) {}

  @Put()
  async start(@Body() { sku, quantity }: Record<string, unknown> = {}): Promise<{ jobId: number }> {
    return {
      jobId: await this.queuety.dispatch(Checkout, { sku: toSku(sku), quantity: toQuantity(quantity) }),
    };
  }

  @Get(':id')
  async show(
    @Param('id', ParseIntPipe) id: number,
  ): Promise<Pick<JobRecord, 'status' | 'undo'> & { ledger: string[] }> {
    const job = await this.queuety.find(id);
    if (job?.handler !== Checkout.name) throw new NotFoundException(`There is no checkout ${id}.`);
    const entries = await this.ledger.find({ where: { checkoutId: id }, order: { id: 'ASC' } });
    return {
      status: job.status,
      undo: job.undo,
      ledger: entries.map((entry) => `#${entry.id} ${entry.action}`),
    };
  }

  /** Answers when a worker has shipped the parcel. The event has an id, so a second click does no harm. */
  @Put(':id/packed')
  async packed(@Param('id', ParseIntPipe) id: number): Promise<unknown> {
    await this.queuety.send(id, ParcelPacked, undefined, { id: 'packed' });
    return this.queuety.result(id);
  }
}
