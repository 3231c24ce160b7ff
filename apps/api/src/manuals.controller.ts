import { ManualApproved, PublishManual } from '@app/shop';
import {
  Body,
  Controller,
  Get,
  type MessageEvent,
  Param,
  ParseIntPipe,
  Put,
  Sse,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { Queuety, type StepRecord } from 'queuety';
import { map, type Observable } from 'rxjs';
import { AdminGuard } from './admin.guard.js';
import { toEmail, toSku, toText } from './fields.js';
import { JobErrorsFilter } from './job-errors.filter.js';

@Controller('admin/manuals')
@UseGuards(AdminGuard)
@UseFilters(JobErrorsFilter)
export class ManualsController {
  constructor(private readonly queuety: Queuety) {}

  @Put()
  async upload(@Body() { sku, text }: Record<string, unknown> = {}): Promise<{ jobId: number }> {
    return {
      jobId: await this.queuety.dispatch(PublishManual, { sku: toSku(sku), text: toText(text) }),
    };
  }

  @Sse(':id/progress')
  progress(@Param('id', ParseIntPipe) id: number): Observable<MessageEvent> {
    return this.queuety.watch(id).pipe(map((data) => ({ data })));
  }

  @Get(':id/steps')
  steps(@Param('id', ParseIntPipe) id: number): Promise<StepRecord[]> {
    return this.queuety.steps(id);
  }

  /** Answers when a worker has published the manual. */
  @Put(':id/approval')
  async approve(
    @Param('id', ParseIntPipe) id: number,
    @Body() { by }: Record<string, unknown> = {},
  ): Promise<unknown> {
    await this.queuety.send(id, ManualApproved, { by: toEmail(by) });
    return this.queuety.result(id);
  }
}
